package clusters

import (
	"fmt"
	"net/http"
	"strings"

	"k8s.io/client-go/rest"
)

// HTTPClient is rest.HTTPClientFor for a Source's Config. It makes up for two habits of
// client-go's: it waits for an access provider's program past any deadline, and it quotes the
// program's output in errors.
func HTTPClient(cfg *rest.Config) (*http.Client, error) {
	client, err := rest.HTTPClientFor(cfg)
	if err == nil && cfg.ExecProvider != nil {
		client.Transport = pluginGuard{client.Transport, cfg.ExecProvider.Command}
	}
	return client, err
}

type pluginGuard struct {
	next    http.RoundTripper
	command string
}

func (g pluginGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	type answer struct {
		response *http.Response
		err      error
	}
	ctx, answered := request.Context(), make(chan answer)
	request = request.Clone(ctx)
	go func() {
		response, err := g.next.RoundTrip(request)
		select {
		case answered <- answer{response, err}:
		case <-ctx.Done():
			if err == nil {
				_ = response.Body.Close()
			}
		}
	}()
	select {
	case a := <-answered:
		return a.response, g.explain(a.err)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// explain goes by the text, since client-go wraps nothing here.
func (g pluginGuard) explain(err error) error {
	if err == nil {
		return nil
	}
	cause, failed := strings.CutPrefix(err.Error(), "getting credentials: ")
	if !failed {
		return err
	}
	if cause, _, _ = strings.Cut(cause, "\n"); !strings.HasPrefix(cause, "exec") {
		cause = "its output is not a valid ExecCredential"
	}
	return &Fault{badProfile, fmt.Errorf("the access provider %s gave no credentials: %s", g.command, cause)}
}

// LogFilter is for klog.SetLogFilter. When a token is rejected, client-go runs the access
// provider again and logs its error, which may quote its output.
type LogFilter struct{}

// FilterF implements klog.LogFilter.
func (LogFilter) FilterF(format string, args []any) (string, []any) {
	if strings.HasPrefix(format, "refreshing credentials:") {
		return "An access provider failed to refresh a token", nil
	}
	return format, args
}

// Filter implements klog.LogFilter.
func (LogFilter) Filter(args []any) []any { return args }

// FilterS implements klog.LogFilter.
func (LogFilter) FilterS(message string, values []any) (string, []any) { return message, values }
