package wire

// This file reads and writes subscriptions.

import (
	"cmp"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/deliver"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

const (
	maxDescription = 1024
	maxThrottling  = 1 << 32 // seconds
	// HiddenPassword is shown in place of the password of an MQTT notification.
	HiddenPassword = "*****"
)

// Subscription is a subscription as clients write and read it. It is also the stored Spec, less its id, its status
// and its Counters.
type Subscription struct {
	ID           string        `json:"id,omitzero"`
	Description  *string       `json:"description,omitzero"`
	Expires      *string       `json:"expires,omitzero"`
	Status       *string       `json:"status,omitzero"`
	Subject      *Subject      `json:"subject,omitzero"`
	Notification *Notification `json:"notification,omitzero"`
	Throttling   *int64        `json:"throttling,omitzero"`
}

// Subject says what a subscription watches.
type Subject struct {
	Entities  []Selector `json:"entities"`
	Condition *Condition `json:"condition,omitzero"`
}

// Condition says which changes fire a subscription.
type Condition struct {
	Attrs                  []string    `json:"attrs,omitzero"`
	Expression             *Expression `json:"expression,omitzero"`
	JEXLExpression         *string     `json:"jexlExpression,omitzero"`
	AlterationTypes        []string    `json:"alterationTypes,omitzero"`
	NotifyOnMetadataChange *bool       `json:"notifyOnMetadataChange,omitzero"`
}

// Notification says what a subscription sends, and where.
type Notification struct {
	Counters         `json:",inline"`
	Attrs            []string `json:"attrs,omitzero"`
	ExceptAttrs      []string `json:"exceptAttrs,omitzero"`
	Metadata         []string `json:"metadata,omitzero"`
	OnlyChangedAttrs bool     `json:"onlyChangedAttrs"`
	AttrsFormat      *string  `json:"attrsFormat,omitzero"`
	Covered          bool     `json:"covered"`
	MaxFailsLimit    *uint64  `json:"maxFailsLimit,omitzero"`

	HTTP        *Channel    `json:"http,omitzero"`
	HTTPCustom  *Channel    `json:"httpCustom,omitzero"`
	MQTT        *Channel    `json:"mqtt,omitzero"`
	MQTTCustom  *Channel    `json:"mqttCustom,omitzero"`
	Kafka       value.Value `json:"kafka,omitzero"`
	KafkaCustom value.Value `json:"kafkaCustom,omitzero"`
}

// Counters say what a subscription has sent. What a client writes here is ignored.
type Counters struct {
	TimesSent         uint64 `json:"timesSent,omitzero"`
	LastNotification  string `json:"lastNotification,omitzero"`
	LastFailure       string `json:"lastFailure,omitzero"`
	LastFailureReason string `json:"lastFailureReason,omitzero"`
	LastSuccess       string `json:"lastSuccess,omitzero"`
	LastSuccessCode   int    `json:"lastSuccessCode,omitzero"`
	FailsCounter      uint64 `json:"failsCounter,omitzero"`
}

// Channel returns the one channel of a notification that has been compiled.
func (n *Notification) Channel() *Channel { return cmp.Or(n.HTTP, n.HTTPCustom, n.MQTT, n.MQTTCustom) }

// Patch replaces each field that the patch has.
func (s *Subscription) Patch(patch *Subscription) error {
	patch.ID = ""
	if *patch == (Subscription{}) {
		return Invalid("the body names no field of a subscription")
	}
	if patch.Notification != nil {
		patch.Notification.Channel().keepPassword(s.Notification.Channel())
	}
	s.Description, s.Expires, s.Status = cmp.Or(patch.Description, s.Description), cmp.Or(patch.Expires, s.Expires), patch.Status
	s.Subject, s.Notification = cmp.Or(patch.Subject, s.Subject), cmp.Or(patch.Notification, s.Notification)
	s.Throttling = cmp.Or(patch.Throttling, s.Throttling)
	return nil
}

// Prepared is a subscription that is valid, and ready to be stored.
type Prepared struct {
	Spec    []byte
	Status  entity.Status // "" if none was given
	Address string        // of its receiver, or "" if that depends on the entity
}

// Prepare checks a subscription, and fills in its defaults.
func (s *Subscription) Prepare() (prepared Prepared, err error) {
	if s.Status != nil {
		prepared.Status = entity.Status(*s.Status)
		if !slices.Contains([]entity.Status{entity.Active, entity.Inactive, entity.Oneshot}, prepared.Status) {
			return prepared, Invalid("the status must be active, inactive or oneshot")
		}
	}
	trigger, err := s.compile("", "")
	if err != nil {
		return prepared, err
	}
	s.ID, s.Status, s.Notification.Counters = "", nil, Counters{}
	prepared.Spec, prepared.Address = Encode(s), trigger.Address
	return prepared, nil
}

// DecodeSpec reads the Spec of a stored subscription or registration.
func DecodeSpec[T Subscription | Registration](d *entity.Document) (*T, error) {
	return Decode[T](value.Value{Kind: value.Object, Text: string(d.Spec)})
}

// CompileSubscription reads a stored subscription.
func CompileSubscription(d *entity.Document) (*entity.Trigger, error) {
	s, err := DecodeSpec[Subscription](d)
	if err != nil {
		return nil, err
	}
	return s.compile(d.Tenant, d.ID)
}

// compile also fills in the defaults.
func (s *Subscription) compile(tenant, id string) (t *entity.Trigger, err error) {
	if s.Subject == nil || s.Notification == nil {
		return nil, Invalid("a subscription needs a subject and a notification")
	}
	if t, err = s.Subject.compile(); err != nil {
		return nil, err
	}
	n, err := s.Notification.compile(tenant, id)
	if err != nil {
		return nil, err
	}
	t.Render = n.render
	if n.receiver != nil {
		t.Address = deliver.AddressOf(n.receiver)
	}
	if limit := s.Notification.MaxFailsLimit; limit != nil {
		if t.MaxFailures = *limit; *limit == 0 {
			return nil, Invalid("maxFailsLimit must be above 0")
		}
	}
	if s.Throttling != nil {
		if *s.Throttling < 0 || *s.Throttling > maxThrottling {
			return nil, Invalid("throttling must be from 0 to %d seconds", int64(maxThrottling))
		}
		if t.Throttle = time.Duration(*s.Throttling) * time.Second; t.Throttle == 0 {
			s.Throttling = nil
		}
	}
	t.Expires, err = compileExpiry(&s.Expires)
	return t, cmp.Or(err, checkDescription(&s.Description))
}

// checkDescription removes an empty description.
func checkDescription(description **string) error {
	switch text := *description; {
	case text == nil || *text == "":
		*description = nil
		return nil
	case utf8.RuneCountInString(*text) > maxDescription:
		return Invalid("a description may have at most %d characters", maxDescription)
	default:
		return CheckText("a description", *text)
	}
}

// compileExpiry returns the date, and rewrites it in its usual form. It removes an empty one.
func compileExpiry(expires **string) (*int64, error) {
	if *expires == nil || **expires == "" {
		*expires = nil
		return nil, nil
	}
	date, ok := value.ParseDate(**expires)
	if !ok {
		return nil, Invalid("expires is not a date: write it as 2026-01-31T12:00:00Z")
	}
	*expires = new(date.String())
	return new(int64(date.Num)), nil
}

func (s *Subject) compile() (t *entity.Trigger, err error) {
	c := s.Condition
	switch {
	case len(s.Entities) == 0:
		return nil, Invalid("the subject needs entities")
	case c == nil:
		c = &Condition{}
	case c.JEXLExpression != nil:
		return nil, Errorf(NotImplemented, "jexlExpression is not supported: use expression, with q")
	case c.Attrs == nil && c.Expression == nil && c.AlterationTypes == nil && c.NotifyOnMetadataChange == nil:
		return nil, Invalid("the condition is empty: leave it out")
	case c.Expression != nil && *c.Expression == (Expression{}):
		return nil, Invalid("the expression is empty: leave it out")
	}
	s.Condition, c.NotifyOnMetadataChange = c, cmp.Or(c.NotifyOnMetadataChange, new(true))
	t = &entity.Trigger{IgnoreMetadata: !*c.NotifyOnMetadataChange}
	if t.Filter.Subjects, err = CompileSelectors(s.Entities); err != nil {
		return nil, err
	}
	if t.Filter.Expression, err = c.Expression.Compile(); err != nil {
		return nil, err
	}
	if c.Attrs, err = CheckNames("attrs", append([]string{}, c.Attrs...)); err != nil {
		return nil, err
	}
	t.Attrs = slices.Sorted(slices.Values(c.Attrs))
	t.Alterations, err = parseAlterations(c.AlterationTypes)
	return t, err
}

func parseAlterations(names []string) (set model.Alteration, err error) {
	all := []model.Alteration{model.Created, model.Changed, model.Unchanged, model.Deleted}
	for _, name := range names {
		i := slices.IndexFunc(all, func(a model.Alteration) bool { return alterationName(a) == name })
		if i < 0 {
			return 0, Invalid("alterationTypes may have entityCreate, entityChange, entityUpdate and entityDelete")
		}
		set |= all[i]
	}
	return cmp.Or(set, model.Created|model.Changed), nil
}

// ShowSubscription returns a stored subscription as clients read it.
func ShowSubscription(stored *entity.Subscription) ([]byte, error) {
	s, err := DecodeSpec[Subscription](&stored.Document)
	if err != nil {
		return nil, err
	}
	s.ID, s.Status = stored.ID, new(string(stored.Status))
	n := s.Notification
	n.Counters = Counters{
		TimesSent: stored.Sent, FailsCounter: stored.Failures, LastNotification: dateOrEmpty(stored.LastSent),
		LastFailure: dateOrEmpty(stored.LastFailure), LastFailureReason: stored.FailureReason,
		LastSuccess: dateOrEmpty(stored.LastSuccess), LastSuccessCode: stored.LastCode,
	}
	if channel := n.Channel(); channel.Password != nil {
		channel.Password = new(HiddenPassword)
	}
	return Encode(s), nil
}

func dateOrEmpty(millis int64) string {
	if millis == 0 {
		return ""
	}
	return value.OfDate(millis).String()
}
