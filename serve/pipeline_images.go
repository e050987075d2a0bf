package serve

import (
	"bytes"
	"context"
	"encoding/base64"
	"image"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ebbml/ebb/models/imagefile"
	"github.com/ebbml/ebb/models/task"
)

const (
	// imageWork is the work of a model on an image, as if it were so many bytes of text. Decoding
	// adds one for every decodedPerWork bytes.
	imageWork, decodedPerWork = 4 << 10, 2 << 10
	// defaultImageLabels is how many labels an image gets, as in Hugging Face's pipeline.
	defaultImageLabels = 5
)

// An imageBatch is the image files of a request, of which only the headers have been read.
type imageBatch struct {
	files [][]byte
	costs []cost
	many  bool
}

func (r *pipelineRequest) images(x *exchange) (b imageBatch, err error) {
	b.files = [][]byte{r.image}
	if r.Inputs != nil || r.image == nil {
		var values []raw
		if values, b.many, err = r.Inputs.oneOrMany("inputs"); err != nil {
			return b, err
		}
		if b.files, err = convert(values, x.imageFile); err != nil {
			return b, err
		}
	}
	for i, file := range b.files {
		decoded, err := imagefile.Memory(file)
		if err != nil {
			return b, invalidf("inputs", "image %d: %.200s", i, err)
		}
		if err := x.checkFits(decoded); err != nil {
			return b, err
		}
		b.costs = append(b.costs, cost{work: imageWork + decoded/decodedPerWork, decoded: max(decoded, 1)})
	}
	return b, nil
}

// imageFile returns the bytes of a string that is base64, or a data URL.
func (x *exchange) imageFile(r raw) ([]byte, error) {
	const want = `"inputs" must be an image in base64 or as a data URL, or an array of those; the server fetches no URL and reads no path`
	if r.kind() != '"' {
		return nil, invalidf("inputs", want)
	}
	encoded := []byte(r[1 : len(r)-1])
	if bytes.IndexByte(encoded, '\\') >= 0 { // as when a writer escapes slashes, or breaks the lines
		buffer, err := x.buffer(len(r))
		if err != nil {
			return nil, err
		}
		if encoded, err = jsontext.AppendUnquote(buffer[:0], r); err != nil {
			return nil, invalidf("inputs", want)
		}
	}
	if head, data, found := bytes.Cut(encoded, []byte(";base64,")); found && bytes.HasPrefix(head, []byte("data:")) {
		encoded = data
	}
	encoded = bytes.TrimRight(encoded, "=\r\n")
	file, err := x.buffer(base64.RawStdEncoding.DecodedLen(len(encoded)))
	if err != nil {
		return nil, err
	}
	n, err := base64.RawStdEncoding.Decode(file, encoded)
	if err != nil {
		return nil, invalidf("inputs", want)
	}
	return file[:n], x.pauseDecoding()
}

// runOnImages returns a plan's run, which decodes the images of its part once it has their memory.
func runOnImages[R any](b imageBatch, run func(context.Context, []image.Image) ([]R, error)) func(context.Context, []int) ([]R, error) {
	return func(ctx context.Context, places []int) ([]R, error) {
		images, err := convert(places, func(i int) (image.Image, error) {
			decoded, err := imagefile.Decode(bytes.NewReader(b.files[i]))
			if err != nil {
				return nil, invalidf("inputs", "image %d: %.200s", i, err)
			}
			return decoded, ctx.Err()
		})
		if err != nil {
			return nil, err
		}
		return run(ctx, images)
	}
}

func classifyImages(x *exchange, m *taskModel, r *pipelineRequest) error {
	var s scoring
	if err := r.parameters(&s); err != nil {
		return err
	}
	if err := s.validate(); err != nil {
		return err
	}
	s.Top = new(valueOr(s.Top, defaultImageLabels))
	b, err := r.images(x)
	if err != nil {
		return err
	}
	results, err := plan[task.Classification]{
		kind: task.ClassifyImages, costs: b.costs, accept: s.accept,
		run: runOnImages(b, m.value.(task.ImageClassifier).ClassifyImages),
	}.execute(x, m)
	if err != nil {
		return err
	}
	return sendOneOrMany(x, labelScores(results), b.many)
}

func embedImages(x *exchange, m *taskModel, r *pipelineRequest) error {
	var p struct {
		Dimensions *int `json:"dimensions"`
	}
	if err := r.parameters(&p); err != nil {
		return err
	}
	dimensions, err := dimensionsOf(p.Dimensions, 0)
	if err != nil {
		return err
	}
	b, err := r.images(x)
	if err != nil {
		return err
	}
	results, err := plan[task.Embedding]{
		kind: task.EmbedImages, costs: b.costs, accept: acceptVectors(dimensions, 0),
		run: runOnImages(b, func(ctx context.Context, images []image.Image) ([]task.Embedding, error) {
			return m.value.(task.ImageEmbedder).EmbedImages(ctx, images, task.EmbedOptions{Dimensions: dimensions})
		}),
	}.execute(x, m)
	if err != nil {
		return err
	}
	return x.sendResult(each(results, func(e task.Embedding) []float32 { return e.Vector }))
}
