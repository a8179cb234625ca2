//go:build !linux || !release

package pool_test

// thorough is set by the release tag, for more kinds of server and larger crowds.
const thorough = false
