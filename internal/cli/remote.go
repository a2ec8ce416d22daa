package cli

// This file holds what the commands that talk to a node share: their flags, and a call to its HTTP API.

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/web/call"
)

// answerTimeout is for a node that takes a request and then says nothing. It is above any wait that a command asks for.
const answerTimeout = 10 * time.Minute

// remote is the flags that name a node and a user.
type remote struct{ url, user, caCert, cert, certKey string }

// remoteFlags adds them to cmd and to the commands under it.
func remoteFlags(cmd *cobra.Command) *remote {
	r := &remote{}
	cmd.PersistentFlags().StringVar(&r.url, "url", "http://127.0.0.1:8183", "the node's HTTP `address`, with https:// for TLS")
	r.credentialFlags(cmd)
	return r
}

func (r *remote) credentialFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&r.user, "user", "", "log in with this `name`, and the password in "+passwordVariable+" or from a prompt; "+
		"without this flag, a single sign-on token (JWT) in "+tokenVariable+" is used")
	flags.StringVar(&r.caCert, "cacert", "", "trust the certificate authority in this PEM `file`")
	flags.StringVar(&r.cert, "cert", "", "log in with the client certificate in this PEM `file`")
	flags.StringVar(&r.certKey, "cert-key", "", "the `file` with the private key of --cert, if that is separate")
}

// endpoint is a node, and the means to log in to it.
type endpoint struct {
	url      string // without a slash at the end
	user     string
	password string
	token    string // in place of a user and a password
	tls      *tls.Config
	http     *http.Client
}

// connect reads the files and the password that the flags ask for. It sends nothing yet.
func (r *remote) connect(cmd *cobra.Command) (*endpoint, error) {
	address := strings.TrimRight(r.url, "/")
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, usagef("--url %s is not a node's HTTP address, such as http://127.0.0.1:8183", r.url)
	}
	tlsConfig, err := r.tlsConfig()
	if err != nil {
		return nil, err
	}
	e := &endpoint{url: address, user: r.user, tls: tlsConfig, http: &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig,
		TLSHandshakeTimeout: 30 * time.Second, ResponseHeaderTimeout: answerTimeout, ExpectContinueTimeout: 5 * time.Second,
	}}}
	if r.user != "" {
		e.password, err = loginPassword(cmd, r.user)
	} else {
		e.useTokenIfSet()
	}
	return e, err
}

func (r *remote) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if r.caCert != "" {
		pem, err := os.ReadFile(r.caCert)
		if err != nil {
			return nil, fmt.Errorf("--cacert: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--cacert: %s holds no certificate in PEM form: name the file of the authority that signed the server's certificate", r.caCert)
		}
	}
	if r.cert == "" && r.certKey != "" {
		return nil, usagef("--cert-key needs --cert")
	}
	if r.cert != "" {
		keyFile := r.certKey
		if keyFile == "" {
			keyFile = r.cert
		}
		pair, err := tls.LoadX509KeyPair(r.cert, keyFile)
		if err != nil {
			return nil, fmt.Errorf("--cert and --cert-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// rawBody is a body that is sent as it is.
type rawBody []byte

// call sends body as JSON, unless it is nil, and decodes the answer into result, unless that is nil.
func (e *endpoint) call(ctx context.Context, method, path string, body, result any) error {
	answer, err := e.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	if result == nil {
		return nil
	}
	if err := json.NewDecoder(answer).Decode(result); err != nil {
		return fmt.Errorf("%s does not answer as a Waybill node does (%w): check --url", e.url, err)
	}
	return nil
}

// open returns the body of a successful answer. A refusal is a *call.Problem.
func (e *endpoint) open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var encoded bytes.Buffer
	if raw, ok := body.(rawBody); ok {
		encoded.Write(raw)
	} else if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, e.url+path, &encoded)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if e.user != "" {
		request.SetBasicAuth(e.user, e.password)
	}
	response, err := e.http.Do(request)
	if err != nil {
		return nil, e.unreachable(err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	problem := &call.Problem{}
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(problem) != nil || problem.Code == "" {
		return nil, fmt.Errorf("%s answered %s: %s", e.url, response.Status, checkURL)
	}
	return nil, problem
}
