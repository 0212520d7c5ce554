package vcenter

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// certificate is made once, because a fault sweep starts hundreds of instances.
var certificate = sync.OnceValues(func() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "vCenter stand-in"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
		IsCA:                  true,
		DNSNames:              []string{"localhost"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
})

func writeCAFile(cert tls.Certificate) (string, error) {
	file, err := os.CreateTemp("", "vcenter-ca-*.pem")
	if err != nil {
		return "", err
	}
	err = pem.Encode(file, &pem.Block{Type: "CERTIFICATE", Bytes: cert.Leaf.Raw})
	return file.Name(), errors.Join(err, file.Close())
}

// listen serves HTTP/1.1 only, so that losing one reply does not lose those beside it.
func (s *Sim) listen(ctx context.Context, address string, cert tls.Certificate, h http.Handler) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: h, ErrorLog: log.New(withoutHandshakeErrors{}, "vCenter stand-in: ", 0)}
	s.servers = append(s.servers, server)
	config := &tls.Config{Certificates: []tls.Certificate{cert}, CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256}}
	go func() { _ = server.Serve(tls.NewListener(listener, config)) }()
	return listener.Addr().String(), nil
}

// withoutHandshakeErrors drops the noise of clients that distrust the certificate or are killed.
type withoutHandshakeErrors struct{}

func (withoutHandshakeErrors) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("TLS handshake error")) {
		return len(line), nil
	}
	return os.Stderr.Write(line)
}
