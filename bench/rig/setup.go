package rig

// What a load needs of a broker besides plain MQTT: another transport, or a slow disk.

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
)

// Setup says how a broker is started. Its zero value is plain TCP on this machine's disk.
type Setup struct {
	Transport load.Transport // that of Server.MQTT
	SyncDelay time.Duration  // added to each of Waybill's syncs, by strace; the peers make none
}

// command returns what runs a program under the setup.
func (s Setup) command(program string, args ...string) []string {
	command := append([]string{program}, args...)
	if s.SyncDelay == 0 {
		return command
	}
	// With -D the program keeps the process that was started, and with --seccomp-bpf its other calls are not stopped.
	inject := fmt.Sprint("inject=fsync,fdatasync:delay_enter=", s.SyncDelay.Microseconds())
	return append([]string{"strace", "-D", "-f", "--seccomp-bpf", "-o", os.DevNull, "-e", "trace=fsync,fdatasync", "-e", inject}, command...)
}

// site is where one broker listens and keeps its files.
type site struct {
	dir, cert, key, config string
	addresses              map[load.Transport]*net.TCPAddr
	cores                  int
}

// newSite chooses free ports, of which that for TCP is listen, and writes a certificate.
func (r *Rig) newSite(ctx context.Context, dir, listen string, cpus CPUs) (*site, error) {
	free, err := freeAddresses(ctx, listen, anyPort, anyPort)
	if err != nil {
		return nil, err
	}
	s := &site{
		dir: dir, cert: filepath.Join(dir, "cert.pem"), key: filepath.Join(dir, "key.pem"), config: filepath.Join(dir, "broker.conf"),
		addresses: map[load.Transport]*net.TCPAddr{load.TCP: free[0], load.TLS: free[1], load.WebSocket: free[2]}, cores: len(cpus),
	}
	if s.cores == 0 {
		s.cores = len(r.cpus)
	}
	return s, s.writeCertificate()
}

func (s *site) writeCertificate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0), DNSNames: []string{"localhost"}}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return errors.Join(certErr, keyErr,
		os.WriteFile(s.cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600),
		os.WriteFile(s.key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
}

// fill replaces the placeholders of a config or of a command's argument.
func (s *site) fill(text string) string {
	port := func(t load.Transport) string { return strconv.Itoa(s.addresses[t].Port) }
	return strings.NewReplacer(
		"{host}", s.addresses[load.TCP].IP.String(), "{mqtt}", port(load.TCP), "{mqtts}", port(load.TLS), "{ws}", port(load.WebSocket),
		"{cert}", s.cert, "{key}", s.key, "{dir}", s.dir, "{config}", s.config, "{cores}", strconv.Itoa(s.cores),
	).Replace(text)
}
