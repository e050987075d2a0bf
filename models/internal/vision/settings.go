package vision

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"maps"
	"slices"
	"strings"

	"golang.org/x/image/draw"

	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/modelconfig"
)

const (
	maxEdge = 4096
	minCrop = 0.1
	// From warpEdge on, ConvNextImageProcessor squeezes an image into the square.
	warpEdge = 384
)

// filters holds Pillow's, by its numbers for them.
var filters = map[int]*draw.Kernel{2: draw.BiLinear, 3: draw.CatmullRom}

// settings are what preprocessor_config.json asks of one of transformers' image processors.
type settings struct {
	// An image is resized to size or, if that is not set, until its shorter side is edge.
	size image.Point
	edge int
	// square says that a size which is one number is both sides, and not the shorter one.
	square bool
	filter int
	// ConvNextImageProcessor always makes a square, which shows this share of the shorter side.
	convNext bool
	share    float64

	// MobileViTImageProcessor never normalises, and by default gives blue, green and red.
	mobileViT, reversed bool

	crops bool
	crop  image.Point

	factor    float64
	mean      perChannel
	deviation perChannel
}

// A perChannel has a value for each channel, or one for all.
type perChannel = modelconfig.List[float32]

var (
	half                            = perChannel{0.5}
	clipMean, clipDeviation         = perChannel{0.48145466, 0.4578275, 0.40821073}, perChannel{0.26862954, 0.26130258, 0.27577711}
	imageNetMean, imageNetDeviation = perChannel{0.485, 0.456, 0.406}, perChannel{0.229, 0.224, 0.225}

	usualSize = image.Pt(224, 224)
	clip      = settings{edge: 224, filter: 3, crops: true, crop: usualSize, mean: clipMean, deviation: clipDeviation}
	mobileNet = settings{edge: 256, filter: 2, crops: true, crop: usualSize, mean: half, deviation: half}
)

// classes has the defaults of each image processor.
var classes = map[string]settings{
	"ViTImageProcessor":         {size: usualSize, square: true, filter: 2, mean: half, deviation: half},
	"ConvNextImageProcessor":    {edge: warpEdge, convNext: true, share: 0.875, filter: 3, mean: half, deviation: half},
	"BitImageProcessor":         clip,
	"CLIPImageProcessor":        clip,
	"MobileNetV1ImageProcessor": mobileNet,
	"MobileNetV2ImageProcessor": mobileNet,
	"MobileViTImageProcessor":   {edge: 224, filter: 3, crops: true, crop: image.Pt(256, 256), mobileViT: true, mean: half, deviation: half},
	"DeiTImageProcessor":        {size: image.Pt(256, 256), square: true, filter: 3, crops: true, crop: usualSize, mean: half, deviation: half},
	"BeitImageProcessor":        {size: usualSize, square: true, filter: 3, crop: usualSize, mean: half, deviation: half},
	"SiglipImageProcessor":      {size: usualSize, filter: 3, mean: half, deviation: half},
	"PvtImageProcessor":         {size: usualSize, square: true, filter: 3, mean: imageNetMean, deviation: imageNetDeviation},
	"SegformerImageProcessor":   {size: image.Pt(512, 512), square: true, filter: 2, mean: imageNetMean, deviation: imageNetDeviation},
}

// defaultClass returns the image processor of a model_type, for a folder that names none.
func defaultClass(modelType string) string {
	for class, types := range map[string]string{
		"Bit": "dinov2 bit focalnet hiera", "ConvNext": "resnet convnext convnextv2 cvt regnet", "ViT": "vit vit_msn swin swinv2 swiftformer",
		"MobileNetV1": "mobilenet_v1", "MobileNetV2": "mobilenet_v2", "DeiT": "deit", "Beit": "beit data2vec-vision",
	} {
		if slices.Contains(strings.Fields(types), modelType) {
			return class + "ImageProcessor"
		}
	}
	return ""
}

// olderNames turns a class's other names into the one in classes.
var olderNames = strings.NewReplacer("FeatureExtractor", "ImageProcessor", "ProcessorFast", "Processor")

func readSettings(folder jsonfile.Folder, c *Config) (settings, error) {
	// A processor that was saved whole keeps its settings in another file, which wins.
	whole := folder.IfCached("processor_config.json")
	whole.Ignore("processor_class")
	s := whole.Object("image_processor")
	if whole.Err() == nil && !s.Exists() {
		s = folder.Required("preprocessor_config.json")
	}
	class := c.Processor
	s.Take("feature_extractor_type", &class)
	s.Take("image_processor_type", &class)
	p, known := classes[olderNames.Replace(class)]
	if !known {
		s.Unsupportedf("the image processor %.80q is not one of %s", class, strings.Join(slices.Sorted(maps.Keys(classes)), ", "))
		return p, s.Err()
	}
	p.readGeometry(s)
	p.readLevels(s)
	s.Refuse("auto_map")
	s.Only("use_square_size", "false")
	s.Ignore("do_reduce_labels reduce_labels") // for segmentation maps
	s.Only("data_format", `"channels_first"`)
	s.Only("input_data_format", `"channels_last"`)
	// Every image is turned into RGB here. The rest choose how Python computes or returns the same pixels.
	s.Ignore("do_convert_rgb processor_class _processor_class _valid_processor_keys device return_tensors disable_grouping image_seq_length")
	if err := cmp.Or(p.checkGeometry(), p.checkLevels(c.Channels)); err != nil {
		s.Failf("%w", err)
	}
	return p, s.Finish()
}

func (p *settings) readGeometry(s *jsonfile.Settings) {
	s.Only("do_resize", "true")
	s.Take("resample", &p.filter)
	s.Take("default_to_square", &p.square)
	if s.Has("size") {
		p.size, p.edge = readSize(s, "size", p.square)
	}
	if s.Take("do_center_crop", &p.crops); p.crops && s.Has("crop_size") {
		p.crop, _ = readSize(s, "crop_size", true)
	}
	var pads bool
	if s.Take("do_pad", &pads); p.convNext {
		s.Take("crop_pct", &p.share)
	} else if pads && s.Has("pad_size") { // ConvNextImageProcessor never pads
		if size, _ := readSize(s, "pad_size", true); size != p.output() {
			s.Unsupportedf("pad_size differs from the size of the images")
		}
	}
	s.Ignore("size crop_size pad_size")
}

// readSize reads a number, a height and then a width, or an object with both or with shortest_edge.
func readSize(s *jsonfile.Settings, key string, square bool) (size image.Point, edge int) {
	if s.IsObject(key) {
		object := s.Object(key)
		object.Take("height", &size.Y)
		object.Take("width", &size.X)
		object.Take("shortest_edge", &edge)
		object.Refuse("longest_edge max_height max_width")
		return size, edge
	}
	var sides modelconfig.List[int]
	switch s.Take(key, &sides); {
	case len(sides) == 1 && !square:
		edge = sides[0]
	case len(sides) == 1, len(sides) == 2:
		size = image.Pt(sides[len(sides)-1], sides[0])
	}
	return size, edge
}

func (p *settings) readLevels(s *jsonfile.Settings) {
	rescales, normalizes := true, true
	p.factor = 1.0 / 255
	s.Take("rescale_factor", &p.factor)
	s.Take("image_mean", &p.mean)
	s.Take("image_std", &p.deviation)
	if s.Take("do_rescale", &rescales); !rescales {
		p.factor = 1
	}
	if p.reversed = p.mobileViT; p.mobileViT {
		s.Take("do_flip_channel_order", &p.reversed)
		s.Ignore("do_flip_channels") // an older name, which nothing reads
	}
	if s.Take("do_normalize", &normalizes); !normalizes || p.mobileViT {
		p.mean, p.deviation = perChannel{0}, perChannel{1}
	}
}

// least returns the size that every image has, or exceeds, before the centre crop.
func (p *settings) least() image.Point { return cmp.Or(p.size, image.Pt(p.edge, p.edge)) }

// output returns the size of the model's input.
func (p *settings) output() image.Point {
	if p.crops {
		return p.crop
	}
	return p.least()
}

func (p *settings) checkGeometry() error {
	switch least, output := p.least(), p.output(); {
	case filters[p.filter] == nil:
		return fmt.Errorf("resample is %d, not 2 for bilinear or 3 for bicubic: %w", p.filter, errors.ErrUnsupported)
	case min(least.X, least.Y) < 1 || max(least.X, least.Y) > maxEdge || p.edge != 0 && p.size != image.Point{}:
		return fmt.Errorf("size must be a number, a shortest_edge, or a height and a width, from 1 to %d", maxEdge)
	case p.convNext && p.edge == 0:
		return errors.New("ConvNextImageProcessor needs a size with a shortest_edge")
	case p.convNext && p.edge < warpEdge && (p.share < minCrop || p.share > 1):
		return fmt.Errorf("crop_pct is %v, and must be from %v to 1", p.share, minCrop)
	case !p.convNext && p.edge != 0 && !p.crops:
		return fmt.Errorf("without do_center_crop, a shortest_edge gives each image another size; set it, or give size a height and a width: %w", errors.ErrUnsupported)
	case min(output.X, output.Y) < 1:
		return errors.New("do_center_crop needs a crop_size with a height and a width")
	case output.X > least.X || output.Y > least.Y:
		return fmt.Errorf("crop_size is larger than size, and so would pad the image: %w", errors.ErrUnsupported)
	}
	return nil
}

func (p *settings) checkLevels(channels int) error {
	suits := func(v perChannel) bool { return len(v) == 1 || len(v) == channels }
	switch {
	case !suits(p.mean) || !suits(p.deviation):
		return fmt.Errorf("image_mean and image_std must each have 1 value or %d", channels)
	case slices.Contains(p.deviation, 0):
		return errors.New("image_std holds 0")
	}
	return nil
}
