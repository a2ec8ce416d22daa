package cli

// This file adds the remedy, in terms of flags, to a failure to reach a node or to log in to it.

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/protocol/mqttclient"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const checkURL = "set --url to http:// and the node's listen.http, or to https:// and its listen.https"

// unreachable adds the remedy to an error of the HTTP client.
func (e *endpoint) unreachable(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	failed, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("cannot trust %s (%w): name its certificate authority with --cacert", e.url, err)
	case errors.As(err, new(x509.HostnameError)):
		return fmt.Errorf("cannot trust %s (%w): in --url, use a host name from the certificate's subjectAltName", e.url, err)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("cannot trust %s (%w): check this machine's clock, or replace the node's certificate", e.url, err)
	case isRefusedHandshake(err):
		return fmt.Errorf("%s refused the TLS connection (%w): if it needs a client certificate, give a valid one with --cert", e.url, err)
	case isNetwork && failed.Op == "dial":
		return fmt.Errorf("cannot reach a node at %s (%w): start one with 'waybill serve', or check --url", e.url, err)
	}
	return fmt.Errorf("cannot reach a node at %s (%w): if it is running, %s", e.url, err, checkURL)
}

// isRefusedHandshake reports whether the server ended the TLS handshake. crypto/tls gives its alert only as text.
func isRefusedHandshake(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "remote error" &&
		(strings.Contains(failed.Err.Error(), "certificate") || strings.Contains(failed.Err.Error(), "handshake failure"))
}

// isRefusedLogin leaves out an op without its actor's signature, which has the same code but names no password.
func isRefusedLogin(err error) bool {
	if refusal, ok := errors.AsType[*mqttclient.Refusal](err); ok {
		return refusal.Reason == reason.NotAuthorized || refusal.Reason == reason.BadUserNameOrPassword
	}
	code := client.Code(err)
	if problem, ok := errors.AsType[*call.Problem](err); ok {
		code = op.Code(problem.Code)
	}
	return code == op.Unauthenticated && strings.Contains(err.Error(), "password")
}

// loginRemedy says which credentials a command left out, if err is a refused login. Otherwise it is "".
func loginRemedy(cmd *cobra.Command, err error) string {
	given := cmd.Flags().Changed
	if !isRefusedLogin(err) || cmd.Flag("user") == nil || given("cert") {
		return ""
	}
	_, hasPassword := os.LookupEnv(passwordVariable)
	_, hasTerminal := terminalInput(cmd)
	switch {
	case !given("user") && os.Getenv(tokenVariable) == "":
		return "to log in, add --user NAME or --cert FILE, or put a token in " + tokenVariable
	case given("user") && !hasPassword && !hasTerminal:
		return "no password was sent, because there is no terminal to ask at: put it in " + passwordVariable
	}
	return ""
}
