package sandbox

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

// libraryFilters returns the library's filters that agree with Jinja's. A template is the only way to get at them.
var libraryFilters = sync.OnceValue(func() map[string]value {
	filters := map[string]value{}
	for name := range strings.FieldsSeq(`abs capitalize d default float indent int items lower max min
		reject rejectattr reverse round safe select selectattr sum title unique upper wordcount`) {
		if t, err := jinja.Compile("{{ keep(__filter_" + name + ") }}"); err == nil {
			_, _ = t.RenderValues(map[string]value{"keep": jinja.NewCallable("keep", func(a []value, _ map[string]value) (value, error) {
				filters[name] = a[0]
				return a[0], nil
			})}) // a filter that this misses is reported when a template uses it
		}
	}
	return filters
})

func (r *run) filter(v value, name string, a arguments) value {
	r.step(1)
	// These do not read all of a list, and loops over messages use them.
	switch name {
	case "length", "count":
		if v.IsString() {
			return jinja.NewInt(int64(utf8.RuneCountInString(r.plain(r.use(v, 1).AsString()))))
		}
		return jinja.NewInt(int64(len(r.items(v))))
	case "first":
		return r.item(jinja.NewList(r.items(v)), jinja.NewInt(0))
	case "last":
		return r.item(jinja.NewList(r.items(v)), jinja.NewInt(-1))
	}
	switch r.use(v, 1); name {
	case "tojson":
		return r.toJSON(v, a)
	case "string":
		return jinja.NewString(r.str(v))
	case "list":
		return jinja.NewList(r.items(v))
	case "trim":
		return r.textMethod(r.str(v), "strip", a)
	case "replace":
		return r.textMethod(r.str(v), name, a)
	case "join":
		return r.join(r.pluck(r.items(v), a.get(1, "attribute"), jinja.Undefined()), r.str(a.get(0, "d")))
	case "map":
		items := r.pluck(r.items(v), a.named["attribute"], a.named["default"])
		for i := 0; i < len(items) && len(a.list) > 0; i++ {
			items[i] = r.use(r.filter(items[i], a.list[0].AsString(), a.from(1)), 1)
		}
		return jinja.NewList(items)
	case "sort":
		return r.sort(r.items(v), a.get(2, "attribute"), a.get(1, "case_sensitive"), a.get(0, "reverse"))
	case "dictsort":
		by := jinja.NewInt(int64(max(0, slices.Index([]string{"key", "value"}, r.str(a.get(1, "by"))))))
		return r.sort(r.items(r.method(v, "items", arguments{})), by, a.get(0, "case_sensitive"), a.get(2, "reverse"))
	case "indent":
		r.grow(integer(a.get(0, "width"), 4), 1+strings.Count(r.str(v), "\n"))
	case "select", "reject", "selectattr", "rejectattr":
		v = jinja.NewList(r.items(v))
		r.spend(v.AsList().Len(), r.measure(jinja.NewList(a.list), 0, 0)/4)
	case "max", "min", "unique", "sum":
		if r.step(len(r.items(v))); len(a.list)+len(a.named) > 0 {
			failf("the filter %s takes no arguments here", name)
		}
	case "upper", "lower", "title", "capitalize":
		v = jinja.NewString(r.str(v))
	}
	f := libraryFilters()[name]
	if !f.IsCallable() {
		failf("the filter %.40s is not supported", name)
	}
	// The library panics if these are given no test.
	list := append([]value{v}, a.list...)
	if least := map[string]int{"select": 2, "reject": 2, "selectattr": 3, "rejectattr": 3}[name]; len(list) == least-1 {
		list = append(list, jinja.NewString(map[int]string{2: "", 3: "truthy"}[least]))
	}
	return r.call(f, arguments{list, a.named})
}

// pluck returns an attribute of each item, such as "function.name", or else a copy of the items.
func (r *run) pluck(items []value, attribute, otherwise value) []value {
	items = slices.Clone(items)
	path := []value{attribute}
	if !given(attribute) {
		return items
	} else if attribute.IsString() {
		path = r.textMethod(attribute.AsString(), "split", arguments{list: []value{jinja.NewString(".")}}).AsList().Items
	}
	for i := range items {
		for _, key := range path {
			r.use(key, 1)
			items[i] = r.item(items[i], key)
		}
		if items[i].IsUndefined() {
			items[i] = otherwise
		}
	}
	return items
}

func (r *run) sort(items []value, attribute, caseSensitive, reverse value) value {
	keys, order := r.pluck(items, attribute, jinja.Undefined()), make([]int, len(items))
	for i, key := range keys {
		if order[i] = i; key.IsString() && !caseSensitive.IsTruthy() {
			keys[i] = jinja.NewString(strings.ToLower(key.AsString()))
		}
	}
	slices.SortStableFunc(order, func(i, j int) int {
		if r.step(1); reverse.IsTruthy() {
			i, j = j, i
		}
		if keys[i].IsString() {
			return strings.Compare(keys[i].AsString(), keys[j].AsString())
		}
		return cmp.Compare(number(keys[i]), number(keys[j]))
	})
	sorted := make([]value, len(items))
	for to, from := range order {
		sorted[to] = items[from]
	}
	return jinja.NewList(sorted)
}
