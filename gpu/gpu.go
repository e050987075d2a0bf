// Package gpu runs ebb's operations on a graphics card of any maker. It needs only the card's Vulkan
// driver, and no cgo.
//
//	device, err := gpu.Open()
//	if err != nil {
//		return err
//	}
//	defer device.Close()
//	s := ebb.NewScope(ebb.WithDevice(device))
//	defer s.Close()
//
// A program that imports this package is linked dynamically, since it loads the driver.
package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/gpu/internal/driver"
	"github.com/ebbml/ebb/gpu/internal/kernel"
	"github.com/ebbml/ebb/gpu/internal/vk"
	"github.com/ebbml/ebb/internal/mem"
)

// ErrNotFound means that there is no Vulkan loader, no driver, or no device of the kind that was asked
// for. The error says what to install.
var ErrNotFound = driver.ErrNotFound

// A Device is an open GPU, for [ebb.WithDevice]. It is safe for concurrent use.
type Device interface {
	ebb.Device
	// Info describes the device.
	Info() Info
	// Wait returns once the device has done all that it was given. Reading a tensor waits by itself,
	// so this is for timing.
	Wait() error
	// Counters returns the device's totals since it was opened.
	Counters() Counters
	// SetMemoryLimit limits the live bytes of all scopes on the device together. The default, which a
	// value below 1 restores, is nine tenths of its memory.
	SetMemoryLimit(bytes int64)
	// Close undoes one call of [Open]. The last one frees all the device's memory, after which its
	// tensors and scopes give [ebb.ErrDevice].
	Close() error
}

// A Kind says what a device is.
type Kind string

// The kinds, from the one that [Open] likes best.
const (
	Discrete   Kind = "discrete"
	Integrated Kind = "integrated"
	Virtual    Kind = "virtual"
	Other      Kind = "other"
	// Software is a driver that computes on the CPU, such as Mesa's lavapipe. It is for tests, since
	// ebb's own CPU kernels are much faster.
	Software Kind = "software"
)

var (
	kinds     = map[uint32]Kind{vk.DeviceDiscrete: Discrete, vk.DeviceIntegrated: Integrated, vk.DeviceVirtual: Virtual, vk.DeviceCPU: Software}
	bestFirst = []Kind{Discrete, Integrated, Virtual, Other, Software}
)

// Info describes a device.
type Info struct {
	// Name is what [OpenNamed] takes, such as "gpu:0".
	Name          string
	Model, Driver string
	Kind          Kind
	// Memory is in bytes.
	Memory int64
	// CooperativeMatrices says that products of 16-bit floats use the card's matrix units.
	CooperativeMatrices bool
	// Unusable says what the device lacks, or is nil.
	Unusable error
}

// Counters say what a device has been asked to do. [ebb.ReadStatsOn] describes its tensors.
type Counters struct {
	// Submissions counts the batches of commands that it was sent, and Waits the times that the host
	// waited for one.
	Submissions, Waits int64
	// Dispatches counts the runs of shaders, and Barriers the commands that had to wait for earlier ones.
	Dispatches, Barriers int64
	// These count the copies from and to the host.
	UploadedBytes, DownloadedBytes int64
	// ReservedBytes is the device memory that ebb has from the driver, in use or not.
	ReservedBytes, PeakReservedBytes int64
}

// List describes the devices that the installed drivers offer.
func List() ([]Info, error) {
	instance, _, infos, err := connect()
	if err == nil {
		err = instance.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("gpu: %w", err)
	}
	return infos, nil
}

func connect() (*driver.Instance, []*driver.Adapter, []Info, error) {
	instance, err := driver.NewInstance()
	if err != nil {
		return nil, nil, nil, err
	}
	adapters, err := instance.Adapters()
	if err != nil {
		return nil, nil, nil, errors.Join(err, instance.Close())
	}
	infos := make([]Info, len(adapters))
	for i, a := range adapters {
		infos[i] = Info{
			Name: fmt.Sprintf("gpu:%d", i), Model: a.Name, Driver: a.Driver, Kind: cmp.Or(kinds[a.Type], Other),
			Memory: a.Memory, CooperativeMatrices: len(a.Matrices) > 0, Unusable: a.Unusable,
		}
	}
	return instance, adapters, infos, nil
}

// Open opens the best GPU: a discrete one before an integrated one, and then the one with the most
// memory. It never chooses a software driver. If the environment variable EBB_GPU is set, to a number or
// to "software", that chooses as in [OpenNamed].
//
// While a device is open, opening it again returns the same Device.
func Open() (Device, error) { return OpenNamed("gpu") }

// OpenNamed opens the device with a name from [List], such as "gpu:1". The name "gpu:software" asks for
// a software driver, and "gpu" does what [Open] does.
func OpenNamed(name string) (Device, error) {
	opened.Lock()
	defer opened.Unlock()
	instance, adapters, infos, err := connect()
	if err != nil {
		return nil, fmt.Errorf("gpu: %w", err)
	}
	i, err := choose(infos, name)
	if err != nil {
		return nil, fmt.Errorf("gpu: %w", errors.Join(err, instance.Close()))
	}
	// A device that was lost may work again, but none of its old tensors does.
	if d := opened.devices[infos[i].Name]; d != nil && d.driver.Err() == nil {
		d.users++
		return d, instance.Close()
	}
	d, err := open(adapters[i], infos[i])
	if err != nil {
		return nil, fmt.Errorf("gpu: opening %s: %w", infos[i].Model, err)
	}
	opened.devices[d.info.Name] = d
	return d, nil
}

func choose(infos []Info, name string) (int, error) {
	asked := fmt.Sprintf("%q", name)
	if setting := os.Getenv("EBB_GPU"); name == "gpu" && setting != "" {
		name, asked = "gpu:"+strings.TrimPrefix(setting, "gpu:"), "EBB_GPU="+setting
	}
	var matches, usable []Info
	var listed []string
	for _, info := range infos {
		listed = append(listed, fmt.Sprintf("%s (%s)", info.Name, info.Model))
		if name == info.Name || name == "gpu:software" && info.Kind == Software || name == "gpu" && info.Kind != Software {
			if matches = append(matches, info); info.Unusable == nil {
				usable = append(usable, info)
			}
		}
	}
	switch {
	case len(matches) == 0 && name == "gpu":
		return 0, fmt.Errorf("%w. There is only a software driver, %s, which is far slower than the cpu; to test with it, set EBB_GPU=software", driver.ErrNoDriver, listed[0])
	case len(matches) == 0:
		return 0, fmt.Errorf("%w for %s; the devices are %s", ErrNotFound, asked, strings.Join(listed, ", "))
	case len(usable) == 0:
		return 0, fmt.Errorf("%w that ebb can use: %s is %s, and %w; a newer driver may help", ErrNotFound, matches[0].Name, matches[0].Model, matches[0].Unusable)
	}
	best := slices.MinFunc(usable, func(a, b Info) int {
		return cmp.Or(cmp.Compare(slices.Index(bestFirst, a.Kind), slices.Index(bestFirst, b.Kind)), cmp.Compare(b.Memory, a.Memory))
	})
	return slices.IndexFunc(infos, func(info Info) bool { return info.Name == best.Name }), nil
}

var opened = struct {
	sync.Mutex
	devices map[string]*device
}{devices: map[string]*device{}}

type device struct {
	*kernel.Engine
	driver *driver.Device
	info   Info
	users  int // guarded by opened
}

func open(a *driver.Adapter, info Info) (*device, error) {
	capacity := info.Memory
	if info.Kind == Integrated || info.Kind == Software {
		capacity = min(capacity, mem.Limit()) // their memory is the host's, of which a container has only a part
	}
	d, err := a.Open(info.Name, capacity)
	if err != nil {
		return nil, err
	}
	space := mem.NewSpace(info.Name, capacity, d)
	owner := &device{kernel.New(d, space), d, info, 1}
	space.Open(owner)
	return owner, nil
}

func (d *device) String() string             { return d.info.Name }
func (d *device) Info() Info                 { return d.info }
func (d *device) Wait() error                { return d.driver.Wait() }
func (d *device) Counters() Counters         { return Counters(d.driver.Counters()) }
func (d *device) SetMemoryLimit(bytes int64) { d.Space().SetLimit(bytes) }

func (d *device) Close() error {
	opened.Lock()
	defer opened.Unlock()
	if d.users--; d.users != 0 {
		return nil
	}
	if opened.devices[d.info.Name] == d {
		delete(opened.devices, d.info.Name)
	}
	defer d.Space().Close()
	return d.driver.Close()
}
