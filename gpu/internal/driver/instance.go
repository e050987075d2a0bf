package driver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/ebbml/ebb/gpu/internal/vk"
)

// ErrNotFound is the kind of error that package gpu exports under that name.
var ErrNotFound = errors.New("no GPU was found")

const (
	loaderVariable   = "EBB_VULKAN_LOADER"
	validateVariable = "EBB_VULKAN_VALIDATE"
)

type advice struct{ loaderFile, loader, driver string }

var system = cmp.Or(map[string]advice{
	"windows": {"vulkan-1.dll", "install the graphics driver from the card's maker", "install the graphics driver from the card's maker"},
	"darwin":  {"libvulkan.1.dylib", "run `brew install vulkan-loader molten-vk`", "run `brew install molten-vk`"},
}[runtime.GOOS], advice{
	"libvulkan.so.1", "install the package libvulkan1 (Debian, Ubuntu) or vulkan-loader (Fedora)",
	"install NVIDIA's driver, or the package mesa-vulkan-drivers for AMD and Intel. In a container, NVIDIA's also needs NVIDIA_DRIVER_CAPABILITIES=all",
})

// ErrNoDriver says what to install where there is a loader but no GPU.
var ErrNoDriver = fmt.Errorf("%w: no Vulkan driver offers one; %s", ErrNotFound, system.driver)

// An Instance is a connection to the drivers.
type Instance struct {
	vk        vk.Instance
	handle    vk.Handle
	messenger vk.Handle
	id        uintptr
	// complaint is the first message of the validation layer.
	complaint atomic.Pointer[error]
}

// Drivers keep the callback's argument, so that is a number and not a Go pointer.
var (
	instanceIDs atomic.Uintptr
	validated   sync.Map // from id to *Instance

	onMessage = sync.OnceValue(func() uintptr {
		return purego.NewCallback(func(_, _ uintptr, data *vk.DebugUtilsMessengerCallbackData, id uintptr) uintptr {
			// The layer also warns of its own settings, as when it checks shaders' accesses on the device.
			isAboutLayer := data.Name != nil && strings.Contains(strings.ToUpper(vk.GoString(data.Name)), "-SETTING")
			if in, ok := validated.Load(id); ok && !isAboutLayer {
				err := errors.New("the validation layer reports: " + vk.GoString(data.Message))
				in.(*Instance).complaint.CompareAndSwap(nil, &err)
			}
			return 0
		})
	})
)

// NewInstance loads Vulkan.
func NewInstance() (*Instance, error) {
	lookUp, err := vk.Load(cmp.Or(os.Getenv(loaderVariable), system.loaderFile))
	if err != nil {
		return nil, fmt.Errorf("%w: the Vulkan loader did not load (%w); %s, or set %s to its file", ErrNotFound, err, system.loader, loaderVariable)
	}
	var global vk.Global
	vk.Bind(&global, lookUp, 0)
	in := &Instance{id: instanceIDs.Add(1)}
	info := vk.InstanceCreateInfo{
		Header:      vk.Header{Type: vk.TypeInstanceCreateInfo},
		Application: &vk.ApplicationInfo{Header: vk.Header{Type: vk.TypeApplicationInfo}, EngineName: vk.CString("ebb"), APIVersion: vk.Version12},
	}
	var extensions []string
	if runtime.GOOS == "darwin" { // where the loader lists MoltenVK only on request
		extensions, info.Flags = append(extensions, "VK_KHR_portability_enumeration"), vk.InstanceEnumeratePortability
	}
	validate := cmp.Or(os.Getenv(validateVariable), "0") != "0"
	if validate {
		extensions, info.Layers = append(extensions, "VK_EXT_debug_utils"), vk.NewNames("VK_LAYER_KHRONOS_validation")
	}
	info.Extensions = vk.NewNames(extensions...)
	switch err := global.CreateInstance.Try(uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&in.handle))); {
	case errors.Is(err, vk.ErrIncompatibleDriver):
		return nil, ErrNoDriver
	case errors.Is(err, vk.ErrLayerNotPresent):
		return nil, fmt.Errorf("%s is set, and Vulkan's validation layer did not load: %w", validateVariable, err)
	case err != nil:
		return nil, err
	}
	vk.Bind(&in.vk, lookUp, in.handle)
	if validate {
		if err := in.listen(); err != nil {
			return nil, errors.Join(err, in.Close())
		}
	}
	return in, nil
}

func (in *Instance) listen() error {
	validated.Store(in.id, in)
	info := vk.DebugUtilsMessengerCreateInfo{
		Header:     vk.Header{Type: vk.TypeDebugUtilsMessengerCreateInfo},
		Severities: vk.SeverityWarning | vk.SeverityError, Types: vk.MessageValidation, Callback: onMessage(), UserData: in.id,
	}
	return in.vk.CreateDebugUtilsMessengerEXT.Try(in.handle, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&in.messenger)))
}

// Err returns the first message of the validation layer.
func (in *Instance) Err() error {
	if err := in.complaint.Load(); err != nil {
		return *err
	}
	return nil
}

// Close ends an instance whose devices are closed, and returns Err. Call it once.
func (in *Instance) Close() error {
	if in.messenger != 0 {
		in.vk.DestroyDebugUtilsMessengerEXT.Call(in.handle, in.messenger, 0)
	}
	in.vk.DestroyInstance.Call(in.handle, 0)
	validated.Delete(in.id)
	return in.Err()
}
