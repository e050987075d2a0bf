package resnet

import (
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"slices"

	"golang.org/x/image/draw"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/internal/picture"
)

const (
	maxEdge = 4096
	minCrop = 0.1
	// From warpEdge on, an image is squeezed into the square, and nothing is cropped.
	warpEdge = 384
)

// filters holds Pillow's, by its numbers for them.
var filters = map[int]*draw.Kernel{2: draw.BiLinear, 3: draw.CatmullRom}

var processorTypes = []string{"", "ConvNextFeatureExtractor", "ConvNextImageProcessor", "ConvNextImageProcessorFast"}

// A preprocessor does what preprocessor_config.json asks of transformers'
// ConvNextImageProcessor, which is the one that ResNets use.
type preprocessor struct {
	Type    string `json:"image_processor_type"`
	OldType string `json:"feature_extractor_type"`

	Resize bool `json:"do_resize"`
	Edge   int
	Crop   float64 `json:"crop_pct"`
	Filter int     `json:"resample"`

	Rescale   bool       `json:"do_rescale"`
	Factor    float64    `json:"rescale_factor"`
	Normalize bool       `json:"do_normalize"`
	Mean      perChannel `json:"image_mean"`
	Deviation perChannel `json:"image_std"`

	// output is the size of the result: the square of Edge, or crop_size within it.
	output image.Point
	// levels has, for each channel, the model's input for each 8-bit sample.
	levels [][256]float32
}

func loadPreprocessor(ctx context.Context, repo *hub.Repo, channels int) (*preprocessor, error) {
	// A processor that was saved whole keeps its settings in another file, which wins.
	folder := jsonfile.Folder{FS: repo.FS(ctx)}
	whole := folder.IfCached("processor_config.json")
	whole.Ignore("processor_class")
	s := whole.Object("image_processor")
	if whole.Err() == nil && !s.Exists() {
		s = folder.Required("preprocessor_config.json")
	}
	// A key that is left out has the value that transformers gives it.
	p := &preprocessor{
		Resize: true, Edge: warpEdge, Crop: 0.875, Filter: 3,
		Rescale: true, Factor: 1.0 / 255, Normalize: true, Mean: perChannel{0.5}, Deviation: perChannel{0.5},
	}
	p.read(s)
	if !p.Rescale {
		p.Factor = 1
	}
	if !p.Normalize {
		p.Mean, p.Deviation = perChannel{0}, perChannel{1}
	}
	if err := p.check(channels); err != nil {
		s.Failf("%w", err)
	}
	if err := s.Finish(); err != nil {
		return nil, err
	}
	p.levels = make([][256]float32, channels)
	for c := range p.levels {
		for v := range 256 {
			p.levels[c][v] = (float32(float64(v)*p.Factor) - p.Mean[c%len(p.Mean)]) / p.Deviation[c%len(p.Deviation)]
		}
	}
	return p, nil
}

func (p *preprocessor) read(s *jsonfile.Settings) {
	s.Decode(p)
	if s.IsObject("size") {
		size := s.Object("size")
		p.Edge = 0
		size.Take("shortest_edge", &p.Edge)
	} else {
		s.Take("size", &p.Edge)
		s.Only("default_to_square", "false")
	}
	p.output = image.Pt(p.Edge, p.Edge)
	var crops bool
	if s.Take("do_center_crop", &crops); crops {
		p.output = readCropSize(s)
	}
	s.Refuse("auto_map")
	s.Only("data_format", `"channels_first"`)
	s.Only("input_data_format", `"channels_last"`)
	// ConvNextImageProcessor never pads, and every image is turned into RGB here. The
	// rest choose how Python computes or returns the same pixels.
	s.Ignore(`do_pad pad_size do_convert_rgb crop_size default_to_square
		processor_class _processor_class _valid_processor_keys device return_tensors disable_grouping image_seq_length`)
}

// readCropSize reads a number for a square, a height and then a width, or an object with both.
func readCropSize(s *jsonfile.Settings) (size image.Point) {
	var sides modelconfig.List[int]
	if s.IsObject("crop_size") {
		object := s.Object("crop_size")
		object.Take("height", &size.Y)
		object.Take("width", &size.X)
	} else if s.Take("crop_size", &sides) && (len(sides) == 1 || len(sides) == 2) {
		size = image.Pt(sides[len(sides)-1], sides[0])
	}
	return size
}

func (p *preprocessor) check(channels int) error {
	if p.Type == "" {
		p.Type = p.OldType
	}
	switch {
	case !slices.Contains(processorTypes, p.Type):
		return fmt.Errorf("the image processor %q is not ConvNextImageProcessor: %w", p.Type, errors.ErrUnsupported)
	case !p.Resize:
		return fmt.Errorf("do_resize is false: %w", errors.ErrUnsupported)
	case filters[p.Filter] == nil:
		return fmt.Errorf("resample is %d, not 2 for bilinear or 3 for bicubic: %w", p.Filter, errors.ErrUnsupported)
	case p.Edge < 1 || p.Edge > maxEdge:
		return fmt.Errorf("size must be a number from 1 to %d, or have one as its shortest_edge", maxEdge)
	case p.Edge < warpEdge && (p.Crop < minCrop || p.Crop > 1):
		return fmt.Errorf("crop_pct is %v, and must be from %v to 1", p.Crop, minCrop)
	case min(p.output.X, p.output.Y) < 1:
		return errors.New("do_center_crop needs a crop_size with a height and a width")
	case max(p.output.X, p.output.Y) > p.Edge:
		return fmt.Errorf("crop_size is larger than size, %d, and so would pad the image: %w", p.Edge, errors.ErrUnsupported)
	case !suits(p.Mean, channels) || !suits(p.Deviation, channels):
		return fmt.Errorf("image_mean and image_std must each have 1 value or %d", channels)
	case slices.Contains(p.Deviation, 0):
		return errors.New("image_std holds 0")
	}
	return nil
}

// frame returns the size that an image is resized to, and the part that is kept.
func (p *preprocessor) frame(from image.Point) (size image.Point, crop image.Rectangle) {
	square := image.Pt(p.Edge, p.Edge)
	if size = square; p.Edge < warpEdge {
		size = from.Mul(int(float64(p.Edge) / p.Crop)).Div(min(from.X, from.Y))
	}
	// The two crops each round their margins down.
	return size, image.Rectangle{Max: p.output}.Add(size.Sub(square).Div(2)).Add(square.Sub(p.output).Div(2))
}

// write fills dst, [channels, height, width], from img.
func (p *preprocessor) write(ctx context.Context, dst []float32, img image.Image) error {
	if img == nil || img.Bounds().Empty() {
		return errors.New("resnet: the image is nil or has no pixels")
	}
	from := img.Bounds().Size()
	if max(from.X, from.Y) > picture.MaxSide {
		return fmt.Errorf("resnet: the image is %d by %d, and the limit is %d on a side", from.X, from.Y, picture.MaxSide)
	}
	size, crop := p.frame(from)
	rgb, err := picture.Resize(ctx, img, size, crop, filters[p.Filter])
	if err != nil {
		return err
	}
	area := len(rgb) / 3
	if len(p.levels) == 1 {
		for i := range area {
			rgb[3*i], _, _ = color.RGBToYCbCr(rgb[3*i], rgb[3*i+1], rgb[3*i+2])
		}
	}
	for c := range p.levels {
		for i := range area {
			dst[c*area+i] = p.levels[c][rgb[3*i+c]]
		}
	}
	return nil
}

// A perChannel has a value for each channel, or one for all.
type perChannel = modelconfig.List[float32]

func suits(v perChannel, channels int) bool { return len(v) == 1 || len(v) == channels }
