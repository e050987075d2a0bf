package schema_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/ebbml/ebb/generate/schema"
)

func decodes[T any](t *testing.T) {
	t.Helper()
	for _, text := range samples(t, must(schema.For[T]())) {
		if err := json.Unmarshal([]byte(text), new(T)); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestEveryTextDecodesIntoItsType(t *testing.T) {
	type level float32
	decodes[struct {
		When    *time.Time
		Number  json.Number
		Levels  [3]level
		Skipped netip.Addr `json:"-"`
	}](t)
	if s := must(schema.For[json.RawMessage]()); !tiny().accepts(t, s, `{"a":true}`) {
		t.Errorf("a raw message has the schema %s", s.JSON())
	}
}

func TestATypeThatMightNotDecodeIsRefused(t *testing.T) {
	type inner struct{ A int }
	for want, schemaOf := range map[string]func() (*schema.Schema, error){
		"field Hosts: netip.Addr": schema.For[struct{ Hosts []*netip.Addr }],
		"netip.Addr decodes":      schema.For[map[string]netip.Addr],
		"fmt.Stringer":            schema.For[[]fmt.Stringer],
		"field inner":             schema.For[struct{ *inner }],
		"option string": schema.For[struct {
			A int `json:"a,string"`
		}],
	} {
		if _, err := schemaOf(); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
