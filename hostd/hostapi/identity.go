package hostapi

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
)

// Role is the part that a certificate's holder plays in a cluster.
type Role string

// The roles. Each accepts only the other as its peer.
const (
	EdgeRole Role = "edge"
	HostRole Role = "host"
)

// DNSName is the name that a certificate for the role must have. Peers check this name and not an address, so a machine
// keeps its certificate when it is renumbered.
func (r Role) DNSName() string { return string(r) + ".rouse.invalid" }

// The files of an identity's folder.
const (
	AuthorityFile   = "ca.crt"
	CertificateFile = "tls.crt"
	KeyFile         = "tls.key"
)

// Identity is one machine's side of mutual TLS.
type Identity struct{ client, server *tls.Config }

// LoadIdentity reads a folder that `rouse certs` has made, and checks that it is good for the role.
func LoadIdentity(dir string, role Role) (_ *Identity, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s must be a folder from `rouse certs %s`: %w", dir, role, err)
		}
	}()
	own, err := tls.LoadX509KeyPair(filepath.Join(dir, CertificateFile), filepath.Join(dir, KeyFile))
	if err != nil {
		return nil, err
	}
	pem, err := os.ReadFile(filepath.Join(dir, AuthorityFile))
	if err != nil {
		return nil, err
	}
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(pem) // If the file has no certificate, the check below fails.
	if _, err := own.Leaf.Verify(x509.VerifyOptions{Roots: authorities, DNSName: role.DNSName()}); err != nil {
		return nil, err
	}
	peer := map[Role]Role{EdgeRole: HostRole, HostRole: EdgeRole}[role].DNSName()
	return &Identity{
		client: &tls.Config{
			MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{own}, RootCAs: authorities, ServerName: peer,
		},
		server: &tls.Config{
			MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{own}, ClientCAs: authorities, ClientAuth: tls.RequireAndVerifyClientCert,
			VerifyConnection: func(state tls.ConnectionState) error { return state.PeerCertificates[0].VerifyHostname(peer) },
		},
	}, nil
}

// Client returns the configuration for dialling a peer.
func (i *Identity) Client() *tls.Config { return i.client }

// Server returns the configuration for listening for peers.
func (i *Identity) Server() *tls.Config { return i.server }
