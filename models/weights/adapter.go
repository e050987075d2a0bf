package weights

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/internal/peft"
	"github.com/ebbml/ebb/models/internal/pretrained"
)

// openAdapter returns the model that has the weights, which is repo unless that is an adapter.
func (c *checkpoint) openAdapter(repo *hub.Repo) (base *hub.Repo, err error) {
	if c.adapter, err = peft.Open(c.ctx, repo); c.adapter == nil {
		return repo, err
	}
	return repo.Base(c.ctx)
}

// listAdapter puts the adapter's whole weights in the place of the base model's.
func (c *checkpoint) listAdapter() {
	for name, e := range c.adapter.Whole {
		c.entries[name] = entry{name: e.Name, shape: e.Shape, dtype: ebb.Float32, adapted: true}
	}
}

// adapt gives the layers that were taken their updates.
func (c *checkpoint) adapt() error {
	o := c.origin
	o.Adapter = c.adapter.Settings
	for _, name := range slices.Sorted(maps.Keys(c.entries)) {
		switch e := c.entries[name]; {
		case e.adapted && c.used[name]:
			o.Replaced = append(o.Replaced, name)
		case e.adapted && !pretrained.IsSpare(name):
			return c.adapter.Blame(fmt.Errorf("the model has no place for %.200q; is the adapter for another model?", e.name))
		}
	}
	updates, err := o.Updates(c.region, c.adapter, c.linears)
	for l, r := range updates {
		l.Adapter = r
		c.region.Keep(r.A)
		c.region.Keep(r.B)
	}
	return err
}
