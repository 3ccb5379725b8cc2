// Package dashboard serves the live page on a loopback address.
//
// The page itself holds no data and is open to any local client. The data and
// the actions need a token, which travels in the URL's fragment and then in a
// header: never in a cookie, which a browser would also send to other ports.
package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

const (
	// maxBody is in bytes, and leaves room for a memory or a task that is all escapes.
	maxBody = 512 << 10
	// readWait bounds the arrival of a request, and idleWait the life of an unused connection.
	readWait = 10 * time.Second
	idleWait = time.Minute

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

//go:embed page
var embedded embed.FS

// Server is a dashboard that acts as one session.
type Server struct {
	registry *tools.Registry
	listener net.Listener
	// token allows all but approval, and approvalToken that too.
	token, approvalToken string
}

// Listen takes a port on 127.0.0.1, or for 0 any free one. Serve must follow.
func Listen(registry *tools.Registry, port int) (*Server, error) {
	if port < 0 || port > 65535 {
		return nil, messages.Errorf(messages.InvalidInput, "the port must lie in 0..65535, not %d", port)
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(port))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, messages.Errorf(messages.Denied, "port %d is in use; choose another, or 0 for any free one", port)
	}
	if err != nil {
		return nil, err
	}
	return &Server{registry: registry, listener: listener, token: rand.Text(), approvalToken: rand.Text()}, nil
}

// URL opens the page with every action but approval.
func (s *Server) URL() string { return s.url(s.token) }

// ApprovalURL opens the page with every action.
func (s *Server) ApprovalURL() string { return s.url(s.approvalToken) }

func (s *Server) url(token string) string {
	return "http://" + s.listener.Addr().String() + "/#token=" + token
}

// Serve answers until ctx ends, and then frees the port.
func (s *Server) Serve(ctx context.Context) error {
	page, err := fs.Sub(embedded, "page")
	if err != nil {
		return errors.Join(err, s.listener.Close())
	}
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	s.routes(mux)
	server := &http.Server{
		Handler: guard(mux), ReadTimeout: readWait, IdleTimeout: idleWait,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(s.registry.Session().Log.Handler(), slog.LevelDebug),
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// guard turns away what another site's page sends, also through a name that it has pointed at this machine.
func guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		switch origin := r.Header.Get("Origin"); {
		case !isLoopback(r.Host):
			refuse(w, http.StatusForbidden, "the Host must be 127.0.0.1 or localhost")
		case origin != "" && origin != "http://"+r.Host:
			refuse(w, http.StatusForbidden, "the Origin must be the dashboard's own")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isLoopback allows any port, since a forwarded one need not have the listener's number.
func isLoopback(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return host == "127.0.0.1" || host == "::1" || strings.EqualFold(host, "localhost")
}

func bears(r *http.Request, token string) bool {
	return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) == 1
}

func refuse(w http.ResponseWriter, status int, why string) {
	respond(w, status, tools.Failure(messages.Errorf(messages.Denied, "%s", why)))
}

func respond(w http.ResponseWriter, status int, result tools.Result) {
	body, _ := result.JSON()
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // A page that has gone needs no answer.
}
