//go:build !unix

package suspend

// Watch does nothing where there is no Ctrl-Z.
func Watch() (stop func()) { return func() {} }
