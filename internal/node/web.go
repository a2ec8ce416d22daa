package node

import (
	"net/http"

	"github.com/waybill-broker/waybill/internal/web"
	"github.com/waybill-broker/waybill/internal/web/call"
)

func (n *Node) openWeb() error {
	n.web = web.New(web.Options{
		Auth: n.auth, AllowedOrigins: n.cfg.Auth.AllowedOrigins, HeaderTimeout: n.cfg.Limits.ConnectTimeout, Log: n.log,
		OnLogout: func(user string) { n.broker.ReauthorizeUsers(map[string]bool{user: true}) },
	})
	n.web.Handle(n.web.SessionRoutes()...)
	n.web.Handle(
		call.Route{Pattern: "GET /healthz", Access: call.Public, Handle: getHealth},
		call.Route{Pattern: "GET /v1/status", Handle: n.getStatus},
		call.Route{Pattern: "GET /v1/clients", Access: call.Admin, Handle: n.listClients},
		call.Route{Pattern: "GET /v1/clients/{id...}", Access: call.Admin, Handle: n.getClient},
		call.Route{Pattern: "DELETE /v1/clients/{id...}", Access: call.Admin, Handle: n.endClient},
		call.Route{Pattern: "POST /v1/clients/{id}/kick", Access: call.Admin, Handle: n.kickClient},
		call.Route{Pattern: "POST /v1/clients/{id}/purge", Access: call.Admin, Handle: n.purgeClient},
		call.Route{Pattern: "POST /v1/reload", Access: call.Admin, Handle: n.postReload},
	)
	return nil
}

// Routes lists the patterns of the HTTP API.
func (n *Node) Routes() []string { return n.web.Patterns() }

// getHealth does not depend on a quorum, on peers or on free disk space, because a restart would fix none of those.
func getHealth(w http.ResponseWriter, _ *http.Request, _ *call.Caller) error {
	return call.JSON(w, http.StatusOK, struct {
		Status string `json:"status"`
	}{"ok"})
}
