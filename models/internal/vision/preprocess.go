package vision

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"image/color"
	"sync"
	"sync/atomic"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/picture"
	"github.com/ebbml/ebb/models/task"
)

// A preprocessor turns images into a model's pixels. It is the half of a translator that both
// tasks share.
type preprocessor struct {
	settings
	model Description
	// levels has, for each channel, the model's input for each 8-bit sample.
	levels [][256]float32
}

func loadPreprocessor(ctx context.Context, repo *hub.Repo, model Description) (*preprocessor, error) {
	s, err := readSettings(jsonfile.Folder{FS: repo.FS(ctx)}, model.Shared())
	if err != nil {
		return nil, err
	}
	if err := model.CheckSize(s.output()); err != nil {
		return nil, fmt.Errorf("the preprocessor does not suit the model: %w", err)
	}
	p := &preprocessor{s, model, make([][256]float32, model.Shared().Channels)}
	for c := range p.levels {
		for v := range 256 {
			p.levels[c][v] = (float32(float64(v)*p.factor) - p.mean[c%len(p.mean)]) / p.deviation[c%len(p.deviation)]
		}
	}
	return p, nil
}

// Encode resizes, crops and normalises the images into one tensor.
func (p *preprocessor) Encode(c infer.Context, batch []image.Image) ([]ebb.Tensor, error) {
	pixels, err := p.pixels(c.Context(), c.Scope, batch)
	return c.Tensors(pixels), err
}

func (p *preprocessor) pixels(ctx context.Context, s ebb.Scope, batch []image.Image) (ebb.Tensor, error) {
	failures := make([]error, len(batch))
	pixels, err := device.Make(s, ebb.Float32, []int{len(batch), len(p.levels), p.output().Y, p.output().X}, func(values []float32) {
		// Resizing a camera's photograph can take longer than the model, so it gets the same threads.
		var next atomic.Int64
		var workers sync.WaitGroup
		work := func() {
			for i := int(next.Add(1)) - 1; i < len(batch); i = int(next.Add(1)) - 1 {
				each := len(values) / len(batch)
				if failures[i] = p.write(ctx, values[i*each:][:each], batch[i]); failures[i] != nil {
					next.Store(int64(len(batch)))
				}
			}
		}
		for range min(ebb.Threads(), len(batch)) - 1 {
			workers.Go(work)
		}
		work()
		workers.Wait()
	})
	return pixels, cmp.Or(err, cmp.Or(failures...))
}

// Memory returns the most that the tensors of a batch take.
func (p *preprocessor) Memory(batch []image.Image) int64 {
	const rounding = 64 << 10
	size := p.output()
	// Ranking a class takes its logit, its probability, both again in order, and its index.
	each := len(p.levels)*size.X*size.Y + 8*max(p.model.Shared().Labels.Count, 0) + 4*p.model.Features()
	return (int64(len(batch))*int64(each)+p.model.Activations(len(batch), size))*int64(ebb.Float32.Size()) + rounding
}

// frame returns the size that an image is resized to, and the part that is kept.
func (p *preprocessor) frame(from image.Point) (size image.Point, crop image.Rectangle) {
	toEdge := func(edge int) image.Point { return from.Mul(edge).Div(min(from.X, from.Y)) }
	// Each crop rounds its margins down, so two crops differ from one.
	centre := func(outer, inner image.Point) image.Point { return outer.Sub(inner).Div(2) }
	size, crop = p.least(), image.Rectangle{Max: p.output()}
	switch {
	case p.convNext && p.edge < warpEdge:
		size = toEdge(int(float64(p.edge) / p.share))
		return size, crop.Add(centre(size, p.least())).Add(centre(p.least(), p.output()))
	case !p.convNext && p.edge != 0:
		size = toEdge(p.edge)
	}
	return size, crop.Add(centre(size, p.output()))
}

// write fills dst, [channels, height, width], from img.
func (p *preprocessor) write(ctx context.Context, dst []float32, img image.Image) (err error) {
	// A nil pointer, or bounds that are larger than the pixels, must fail only this image.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: the image, a %T, cannot be read: %v", task.ErrInvalid, img, cause)
		}
	}()
	if img == nil || img.Bounds().Empty() {
		return fmt.Errorf("%w: the image is nil or has no pixels", task.ErrInvalid)
	}
	from := img.Bounds().Size()
	if max(from.X, from.Y) > picture.MaxSide {
		return fmt.Errorf("%w: the image is %d by %d, and the limit is %d on a side", task.ErrInvalid, from.X, from.Y, picture.MaxSide)
	}
	size, crop := p.frame(from)
	rgb, err := picture.Resize(ctx, img, size, crop, filters[p.filter])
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
		sample := c
		if p.reversed {
			sample = len(p.levels) - 1 - c
		}
		for i := range area {
			dst[c*area+i] = p.levels[c][rgb[3*i+sample]]
		}
	}
	return nil
}
