package vit_test

import (
	"context"
	"fmt"
	"image"
	"log"
	"os"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/imagefile"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx, s := context.Background(), ebb.NewScope()
	defer s.Close()
	file, err := os.Open("../resnet/testdata/photos/coffee.webp")
	check(err)
	defer file.Close()
	img, err := imagefile.Decode(file)
	check(err)

	// A folder, or a name such as "google/vit-base-patch16-224". This one has random weights.
	repo, err := hub.Open(ctx, "testdata/vit")
	check(err)
	classifier, err := models.LoadImageClassifier(ctx, s, repo)
	check(err)
	results, err := classifier.ClassifyImages(ctx, []image.Image{img})
	check(err)
	fmt.Printf("%s %.2f\n", results[0].Scores[0].Label, results[0].Scores[0].Probability)
	// Output: gull 0.36
}
