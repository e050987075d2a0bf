package serve

import (
	"net/http"
	"runtime/debug"
	"slices"
)

// onlyVersion is what clients that always name a version may give.
const onlyVersion = "1"

// A signature is what a model takes and gives in the Open Inference Protocol.
type signature struct {
	platform        string
	inputs, outputs []tensorSpec
}

type tensorSpec struct {
	name, datatype string
	shape          []int // -1 where a size varies, and nil if the number of axes does
	optional       bool
}

// errBroken names no model, since readiness needs no token.
var errBroken = failf(http.StatusServiceUnavailable, "a model's worker ended, and another did not start; the server's log says why")

func serverLive(x *exchange) error { return x.sendJSON(http.StatusOK, object{"live": true}) }

func serverReady(x *exchange) error {
	if !x.server.ready() {
		return failf(http.StatusServiceUnavailable, "the server is shutting down, or has no model yet")
	}
	// Every model is asked, since that is what makes a broken one try to recover.
	if len(slices.DeleteFunc(x.server.versions(), func(v *version) bool { return v.healthy() })) > 0 {
		return errBroken
	}
	return x.sendJSON(http.StatusOK, object{"live": true, "ready": true})
}

func serverMetadata(x *exchange) error {
	return x.sendJSON(http.StatusOK, object{"name": "ebb", "version": moduleVersion(), "extensions": []string{"binary_tensor_data"}})
}

func moduleVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/ebbml/ebb" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}

// findNamed is find for the model that the path names.
func (x *exchange) findNamed() error {
	if err := x.find(x.request.PathValue("name")); err != nil {
		return err
	}
	if version := x.request.PathValue("version"); version != "" && version != onlyVersion {
		return failf(http.StatusNotFound, "there is no version %.40q; each model has only version %s", version, onlyVersion)
	}
	return nil
}

func modelReady(x *exchange) error {
	if err := x.findNamed(); err != nil {
		return err
	}
	if x.use(); !x.model.healthy() {
		return errBroken
	}
	return x.sendJSON(http.StatusOK, object{"name": x.slot.name, "ready": true})
}

func modelMetadata(x *exchange) error {
	if err := x.findNamed(); err != nil {
		return err
	}
	list := func(specs []tensorSpec) (forms []object) {
		for _, spec := range specs {
			if spec.shape == nil {
				spec.shape = []int{-1} // the protocol has no way to say any rank
			}
			forms = append(forms, object{"name": spec.name, "datatype": spec.datatype, "shape": spec.shape})
		}
		return forms
	}
	x.use()
	s := x.model.describe()
	return x.sendJSON(http.StatusOK, object{
		"name": x.slot.name, "versions": []string{onlyVersion}, "platform": s.platform,
		"inputs": list(s.inputs), "outputs": list(s.outputs),
	})
}

func modelInfer(x *exchange) error {
	if err := x.findNamed(); err != nil {
		return err
	}
	r, err := x.readInferRequest()
	if err != nil {
		return err
	}
	return x.model.infer(x, r)
}
