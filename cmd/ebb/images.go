package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"image"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/records"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/imagefile"
	"github.com/ebbml/ebb/models/task"
)

// imageExtensions has some that ebb cannot decode, so that those are refused as images.
var imageExtensions = strings.Fields(".jpg .jpeg .jfif .png .webp .gif .bmp .tif .tiff .heic .heif .avif .jxl .svg .ppm .pgm")

// isImage reports whether a file is plainly an image, by its name or by its first bytes.
func isImage(path string) bool {
	if slices.Contains(imageExtensions, strings.ToLower(filepath.Ext(path))) {
		return true
	}
	// A text may start as a bitmap does, with BM, but it has no zero byte.
	head := readHead(path)
	return bytes.IndexByte(head, 0) >= 0 && strings.HasPrefix(http.DetectContentType(head), "image/")
}

// isText reports whether an argument is plainly text: standard input, a text file, or no file
// at all, in which case it may be the text itself.
func isText(path string) bool {
	info, err := os.Stat(path)
	if path == "-" || err != nil {
		return !isImage(path)
	}
	text, _ := io.ReadAll(records.Decode(bufio.NewReader(bytes.NewReader(readHead(path))))) // the head may end within a character
	return info.Mode().IsRegular() && !isImage(path) && bytes.IndexByte(text, 0) < 0
}

// A modelUse is one of the two things that a subcommand for both texts and images can do.
type modelUse struct {
	kind     task.Kind
	fallback string       // the model to use if --model names none
	check    func() error // of the command line, which must suit the use
}

// chooseUse opens the model, and says whether it is to read images. The model decides, unless
// none is named or it has both tasks or neither. Then the guess from the command line does.
func (f *runtimeFlags) chooseUse(cmd *cobra.Command, name string, guessImages bool, onTexts, onImages modelUse) (repo *hub.Repo, images bool, err error) {
	ctx, uses := cmd.Context(), map[bool]modelUse{false: onTexts, true: onImages}
	if !cmd.Flags().Changed("model") {
		if err = uses[guessImages].check(); err == nil {
			repo, err = openModel(ctx, uses[guessImages].fallback, cmd.ErrOrStderr())
		}
		return repo, guessImages, err
	}
	if repo, err = openModel(ctx, name, cmd.ErrOrStderr()); err != nil {
		return nil, false, err
	}
	kinds, err := models.Tasks(ctx, repo, f.optionsFor(ctx, repo)...)
	if err != nil {
		return nil, false, err
	}
	if images = slices.Contains(kinds, onImages.kind); images == slices.Contains(kinds, onTexts.kind) {
		images = guessImages
	}
	return repo, images, uses[images].check()
}

// checkImageArgs refuses a command line that was meant for a model of texts.
func checkImageArgs(cmd *cobra.Command, paths []string, otherTextFlags ...string) error {
	if err := refuseFlags(cmd, "is for texts, and this model reads images", slices.Concat(textFlagNames, otherTextFlags)...); err != nil {
		return err
	}
	if len(paths) == 0 {
		return usagef("expected at least one IMAGE")
	}
	return nil
}

// An imageJob runs a model on each image in turn, so that only one is decoded at a time.
type imageJob[R any] struct {
	predict func(ctx context.Context, images []image.Image) ([]R, error)
	// write gets each image's result, or else the reason that it could not be read.
	write func(path string, result R, unread error) error
	// strict says that a bad image ends the job.
	strict bool
}

func (j imageJob[R]) run(cmd *cobra.Command, paths []string) error {
	ctx, failures := cmd.Context(), 0
	for _, path := range paths {
		results := make([]R, 1)
		img, unread := interruptibly(ctx, func() (image.Image, error) { return readImage(path) }, nil)
		var err error
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case unread == nil:
			results, err = j.predict(ctx, []image.Image{img})
		case j.strict:
			return fmt.Errorf("%s: %w", quoteUnprintable(path), unread)
		default:
			failures++
			fmt.Fprintf(cmd.ErrOrStderr(), "ebb: %s: %v\n", quoteUnprintable(path), unread)
		}
		// The model takes any image, so its error would happen to the rest too.
		if err != nil {
			return blameFlags(err)
		}
		if err := j.write(path, results[0], unread); err != nil {
			return err
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d images could not be read", failures, len(paths))
	}
	return nil
}

func readImage(path string) (image.Image, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	img, err := imagefile.Decode(file)
	return img, withoutPath(err)
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
