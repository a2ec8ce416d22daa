package web

// This file carries MQTT over WebSocket (MQTT 5, section 6). The client logs in with its CONNECT or, if that has no
// password, by the cookie of its session in the console.

import (
	"net/http"

	"github.com/waybill-broker/waybill/internal/web/call"
)

func (s *Server) upgradeToMQTT(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") == "" {
		call.Refuse("invalid", "this is MQTT over WebSocket: connect with an MQTT client and a ws:// or wss:// address").Write(w)
		return
	}
	info := connInfoOf(r)
	info.Session = s.sessionGrant(r)
	if conn, err := s.webSockets.Accept(w, r); err == nil { // checkOrigin has checked the Origin header.
		s.serveMQTT(conn, info)
	}
}
