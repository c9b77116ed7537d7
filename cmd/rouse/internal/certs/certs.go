// Package certs makes a cluster's authority and the certificates of its machines.
package certs

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Usage is the command's synopsis.
const Usage = "[--ca <folder>] [--days <n>] edge|host <folder>..."

const (
	// authorityFile holds the key and the certificate together, so a crash cannot leave one without the other.
	authorityFile = "authority.pem"
	maxDays       = 7300
)

// Run gives each folder a new key and certificate for a role.
func Run(args []string, authorityDir string, days int, out io.Writer) error {
	if len(args) < 2 {
		return errors.New("give a role and at least one folder, as in `rouse certs host host1 host2`")
	}
	role := hostapi.Role(strings.ToLower(args[0]))
	if role != hostapi.EdgeRole && role != hostapi.HostRole {
		return fmt.Errorf("the role must be edge or host, not %q", args[0])
	}
	if days < 1 || days > maxDays {
		return fmt.Errorf("--days must be between 1 and %d, not %d", maxDays, days)
	}
	authority, err := openAuthority(authorityDir, out)
	if err != nil {
		return err
	}
	for _, dir := range args[1:] {
		certificate, key, err := issue(&x509.Certificate{
			Subject: pkix.Name{CommonName: filepath.Base(dir)}, DNSNames: []string{role.DNSName()}, KeyUsage: x509.KeyUsageDigitalSignature,
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		}, days, &authority)
		if err == nil {
			err = errors.Join(write(dir, hostapi.KeyFile, key, 0o600), write(dir, hostapi.CertificateFile, certificate, 0o644),
				write(dir, hostapi.AuthorityFile, encode("CERTIFICATE", authority.Leaf.Raw), 0o644))
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "Wrote the identity of one %s to %s, for %d days.\n", role, dir, days)
	}
	return nil
}

func openAuthority(dir string, out io.Writer) (tls.Certificate, error) {
	path := filepath.Join(dir, authorityFile)
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		certificate, key, err := issue(&x509.Certificate{
			Subject: pkix.Name{CommonName: "Rouse cluster authority"}, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		}, 2*maxDays, nil)
		if err == nil {
			err = write(dir, authorityFile, append(certificate, key...), 0o600)
		}
		if err != nil {
			return tls.Certificate{}, err
		}
		fmt.Fprintf(out, "Made a new authority in %s. Keep it safe, and use it for every machine of this cluster.\n", dir)
	}
	authority, err := tls.LoadX509KeyPair(path, path)
	if err != nil {
		return authority, fmt.Errorf("%s is not an authority: %w", path, err)
	}
	return authority, nil
}

// issue returns a certificate and its new key as PEM. Without a signer it signs itself.
func issue(form *x509.Certificate, days int, signer *tls.Certificate) (certificate, key []byte, _ error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: form, PrivateKey: private}
	}
	form.NotBefore, form.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 0, days) // The hour is for clocks that are behind.
	if certificate, err = x509.CreateCertificate(rand.Reader, form, signer.Leaf, public, signer.PrivateKey); err != nil {
		return nil, nil, err
	}
	key, err = x509.MarshalPKCS8PrivateKey(private)
	return encode("CERTIFICATE", certificate), encode("PRIVATE KEY", key), err
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func write(dir, name string, content []byte, mode os.FileMode) error {
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	_, err := durable.Write(filepath.Join(dir, name), bytes.NewReader(content), mode, nil)
	return err
}
