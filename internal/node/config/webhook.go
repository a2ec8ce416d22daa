package config

import (
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Webhook posts the messages of some topics to a URL. Its paths go through Config.Path.
// A zero field has the default that its comment names.
type Webhook struct {
	// A unique name.
	Name string `yaml:"name"`
	// Topic filters.
	Topics []string `yaml:"topics"`
	// Where to post.
	URL string `yaml:"url"`
	// Signing secrets, one on each line. Default: unsigned.
	SecretFile string `yaml:"secret_file"`
	// Further HTTP headers.
	Headers map[string]string `yaml:"headers"`
	// The TLS settings for an `https` URL.
	TLS ClientTLS `yaml:"tls"`
	// The user whose permissions it has. Default: all its topics.
	LocalUser string `yaml:"local_user"`
	// HTTP statuses that drop a message instead of retrying it.
	DropOn []int `yaml:"drop_on"`
	// The time allowed for one request. Default: 30s.
	Timeout time.Duration `yaml:"timeout"`
	// The first delay before a retry. Default: 1s.
	RetryMin time.Duration `yaml:"retry_min"`
	// The longest such delay. Default: 30s.
	RetryMax time.Duration `yaml:"retry_max"`
}

// reservedHeaders are set for each request, by the webhook or by HTTP.
var reservedHeaders = []string{"content-length", "transfer-encoding", "waybill-topic", "webhook-id", "webhook-signature", "webhook-timestamp"}

func (c *Config) checkWebhooks() error {
	var errs []error
	names := map[string]bool{}
	for i := range c.Webhooks {
		w, key := &c.Webhooks[i], Item("webhooks", i)
		errs = append(errs, c.checkOutboundName(key, w.Name, names), c.checkRetry(key, w.RetryMin, w.RetryMax),
			c.checkOutboundURLs(key, []string{w.URL}, &w.TLS, "https://erp.example/hook", []string{"http"}, []string{"https"}))
		if len(w.Topics) == 0 {
			errs = append(errs, c.Errorf(key+".topics", `this webhook would post nothing: list filters, such as ["dock/#"]`))
		}
		for j, filter := range w.Topics {
			if err := errors.Join(topic.CheckFilter(filter), topic.CheckCharacters(filter)); err != nil {
				errs = append(errs, c.Errorf(Item(key+".topics", j), "%q: %w", filter, err))
			}
		}
		if slices.ContainsFunc(w.DropOn, func(status int) bool { return status < 300 || status > 599 }) {
			errs = append(errs, c.Errorf(key+".drop_on", "this lists HTTP statuses from 300 to 599, such as [400, 413]"))
		}
		for name, value := range w.Headers {
			switch {
			case !httpguts.ValidHeaderFieldName(name):
				errs = append(errs, c.Errorf(key+".headers", "%q cannot name a header: use letters, digits and dashes", name))
			case !httpguts.ValidHeaderFieldValue(value):
				errs = append(errs, c.Errorf(key+".headers."+name, "a header cannot hold a line break or a control character"))
			case slices.Contains(reservedHeaders, strings.ToLower(name)):
				errs = append(errs, c.Errorf(key+".headers."+name, "the node sets this header for each request: remove it"))
			}
		}
	}
	return errors.Join(errs...)
}
