package pool

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
)

// tlsFiles are read at each connect, so that renewed certificates take effect.
type tlsFiles struct {
	ca, cert, key string
	// acceptsGenerated exempts the certificate that MySQL generates, which names no host, from the name check.
	acceptsGenerated bool
}

func (e endpoint) tlsFiles() (tlsFiles, error) {
	files := tlsFiles{ca: e.take("tls_ca"), cert: e.take("tls_cert"), key: e.take("tls_key")}
	if (files.cert == "") != (files.key == "") {
		return files, errors.New("needs both tls_cert and tls_key, or neither")
	}
	return files, nil
}

// applyMySQLMode translates the option tls to a value that the driver knows.
func (f *tlsFiles) applyMySQLMode(options url.Values) error {
	switch {
	case options.Get("tls") == "verify-ca" && f.ca == "":
		return errors.New("has tls=verify-ca, which needs tls_ca=FILE")
	case options.Get("tls") == "verify-ca":
		options.Set("tls", "skip-verify") // addTo verifies the chain
	case *f != tlsFiles{} && !options.Has("tls"):
		options.Set("tls", "true")
		f.acceptsGenerated = f.ca != ""
	}
	return nil
}

// addTo returns a copy of base, which is nil where TLS is off. With a CA the chain
// is always verified: InsecureSkipVerify then skips only the host name.
func (f tlsFiles) addTo(base *tls.Config) (*tls.Config, error) {
	config := base.Clone()
	if f.ca != "" {
		pem, err := os.ReadFile(f.ca)
		if err != nil {
			return nil, fmt.Errorf("tls_ca: %w", err)
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls_ca: %s holds no PEM certificate", f.ca)
		}
		config.InsecureSkipVerify = true // VerifyConnection replaces the built-in verification
		config.VerifyConnection = func(state tls.ConnectionState) error { return f.verifyChain(state.PeerCertificates, roots, base) }
	}
	if f.cert != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, f.key)
		if err != nil {
			return nil, fmt.Errorf("tls_cert and tls_key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (f tlsFiles) verifyChain(chain []*x509.Certificate, roots *x509.CertPool, base *tls.Config) error {
	leaf, options := chain[0], x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := leaf.Verify(options); err != nil {
		return fmt.Errorf("tls_ca: %w", err)
	}
	if base.InsecureSkipVerify || f.acceptsGenerated && strings.HasSuffix(leaf.Subject.CommonName, "_Auto_Generated_Server_Certificate") {
		return nil
	}
	return leaf.VerifyHostname(base.ServerName)
}

// explainTLSError names MySQL's option for a certificate that lacks the host's name.
func explainTLSError(err error) error {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return fmt.Errorf("%w; tls=verify-ca with tls_ca=FILE verifies the certificate without its name", err)
	}
	return err
}
