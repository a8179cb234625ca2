package backend

import (
	"cmp"
	"crypto/x509"
	_ "embed"
	"encoding/pem"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http/httpproxy"
)

//go:embed preload.cjs
var preload []byte

// Each of these names a file that replaces a program's authorities. Node's only adds to them.
var bundleVariables = []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"}

const nodeVariable = "NODE_EXTRA_CA_CERTS"

// systemBundles are where Debian, Fedora, openSUSE, and Alpine and macOS keep their authorities.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// environment is what the server would start with if we were not there.
type environment struct {
	pairs []string
	dir   string
}

// get returns the value of the first of the names that has one.
func (e environment) get(names ...string) string {
	for _, name := range names {
		value := ""
		for _, pair := range e.pairs {
			if rest, is := strings.CutPrefix(pair, name+"="); is {
				value = rest
			}
		}
		if value != "" {
			return value
		}
	}
	return ""
}

// proxy is the user's own choice of a proxy for each URL.
func (e environment) proxy() func(*url.URL) (*url.URL, error) {
	config := httpproxy.Config{
		HTTPProxy:  e.get("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"),
		HTTPSProxy: e.get("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
		NoProxy:    e.get("no_proxy", "NO_PROXY"),
	}
	return config.ProxyFunc()
}

// bundle is the file that the variable names. One that cannot be read would give the server no authority either.
func (e environment) bundle(variable string) []byte {
	path := e.get(variable)
	if path == "" {
		return nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(e.dir, path)
	}
	content, _ := os.ReadFile(path)
	return content
}

// roots are the authorities of the system and of the user.
func (e environment) roots() *x509.CertPool {
	system, _ := x509.SystemCertPool()
	roots := cmp.Or(system, x509.NewCertPool())
	for _, variable := range append([]string{nodeVariable}, bundleVariables...) {
		roots.AppendCertsFromPEM(e.bundle(variable))
	}
	return roots
}

var systemBundle = sync.OnceValue(func() []byte {
	for _, path := range systemBundles {
		if content, err := os.ReadFile(path); err == nil {
			return certificatesIn(content)
		}
	}
	return nil
})

// leadTo writes into folder the files that a server needs to use the proxy, and returns its variables.
func (e environment) leadTo(proxy string, authority []byte, folder string) ([]string, error) {
	// The user's own exceptions apply as we forward, so that those hosts are seen too.
	const local = "localhost,127.0.0.1,::1"
	script := filepath.Join(folder, "preload.cjs")
	env := []string{
		"HTTP_PROXY=" + proxy, "http_proxy=" + proxy, "HTTPS_PROXY=" + proxy, "https_proxy=" + proxy,
		"NO_PROXY=" + local, "no_proxy=" + local, "NODE_USE_ENV_PROXY=1",
		"NODE_OPTIONS=" + strings.TrimSpace(e.get("NODE_OPTIONS")+" --require "+strconv.Quote(script)),
	}
	files := map[string][]byte{script: preload}
	usual := slices.Concat(systemBundle(), certificatesIn(e.bundle("SSL_CERT_FILE")))
	for _, variable := range append([]string{nodeVariable}, bundleVariables...) {
		name, others := variable, certificatesIn(e.bundle(variable))
		if others == nil && variable != nodeVariable {
			name, others = "system", usual
		}
		path := filepath.Join(folder, name+".pem")
		files[path] = slices.Concat(authority, others)
		env = append(env, variable+"="+path)
	}
	for path, content := range files {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			return nil, fmt.Errorf("prepare the server's proxy: %w", err)
		}
	}
	return env, nil
}

// certificatesIn leaves out whatever else a bundle holds, such as a key.
func certificatesIn(bundle []byte) (certificates []byte) {
	for {
		var block *pem.Block
		block, bundle = pem.Decode(bundle)
		if block == nil {
			return certificates
		}
		if strings.HasSuffix(block.Type, "CERTIFICATE") {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
}
