package reference

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"
)

// WriteCertificate writes a self-signed certificate for the loopback addresses,
// and its key, into dir. Clients trust it by taking cert as their authority.
func WriteCertificate(dir string) (cert, key string, err error) {
	cert, key = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	return cert, key, writePair(cert, key)
}

func tlsConfig(o Options) (*tls.Config, error) {
	var pair tls.Certificate
	var err error
	if o.Cert == "" {
		pair, err = throwawayPair(o)
	} else {
		// With only one of the two absent, loading says which; nothing is overwritten.
		if absent(o.Cert) && absent(o.Key) {
			if err := writePair(o.Cert, o.Key); err != nil {
				return nil, err
			}
		}
		pair, err = tls.LoadX509KeyPair(o.Cert, o.Key)
	}
	if err != nil {
		return nil, fmt.Errorf("--cert and --key: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}}, nil
}

// throwawayPair keeps the key in memory, and shows the certificate to trust.
func throwawayPair(o Options) (tls.Certificate, error) {
	cert, key, err := selfSigned()
	if err != nil {
		return tls.Certificate{}, err
	}
	fmt.Fprintf(o.Stderr, "Clients must trust this certificate; --cert and --key save it to a file.\n%s", cert)
	return tls.X509KeyPair(cert, key)
}

func absent(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func writePair(certFile, keyFile string) error {
	cert, key, err := selfSigned()
	if err == nil {
		err = os.WriteFile(keyFile, key, 0o600)
	}
	if err == nil {
		err = os.WriteFile(certFile, cert, 0o644)
	}
	if err != nil {
		return fmt.Errorf("write a certificate: %w", err)
	}
	return nil
}

func selfSigned() (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "mcpquake reference server"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
		DNSNames:              []string{"localhost"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), nil
}
