package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbdebug"
	"github.com/ebbml/ebb/engine/exported"
	"github.com/ebbml/ebb/serve"
)

const maxQueue = 1 << 20

type serveFlags struct {
	models     []string
	signatures []string
	queue      int
	drain      time.Duration
	profile    bool
	level      slog.Level
	json       bool
	network    networkFlags
	runtime    runtimeFlags
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve --model NAME=MODEL [flags]",
		Short: "Serve models over HTTP, under a memory budget",
		Long: `Serve models over HTTP. Each model answers at the routes of its tasks:

  embeddings       /v1/embeddings (OpenAI), /embed (Text Embeddings Inference)
  reranking        /v1/rerank and /v2/rerank (Cohere, Jina), /rerank
  classification   /predict, /models/NAME
  other tasks      /models/NAME (Hugging Face): entities, answers, images
  generation       /v1/chat/completions and /v1/completions (OpenAI)
  exported models  /v2/models/NAME/infer (KServe V2)

Health is at /health, and metrics are at /metrics.

MODEL is a model's folder or name on the Hugging Face hub, or an exported
model. Each request reserves its memory from --budget before it runs, and waits
for that in a queue, where short requests pass long ones. When the queue is
full, requests get 429.

SIGHUP loads the models and the certificate again, and keeps any that are now
broken as they were. SIGTERM and Ctrl-C stop the server once its requests end.`,
		Example: `  ebb serve --model smol=HuggingFaceTB/SmolLM2-360M-Instruct --budget 1GiB
  ebb serve --model mini=sentence-transformers/all-MiniLM-L6-v2 --model net=./net.onnx
  ebb serve --model net=./saved-model --signature net=predict
  ebb serve --model gpt2=./my-gpt2 --listen :8443 --token-file token --tls-cert cert.pem --tls-key key.pem`,
		Args:              expectArgs(0, 0, "only flags, such as --model NAME=MODEL"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&f.models, "model", nil, "a model to serve, as `NAME=MODEL`; repeat it for more")
	flags.StringArrayVar(&f.signatures, "signature", nil, "a SavedModel's signature, as `NAME=SIGNATURE` (default serving_default, or the only one)")
	f.network.register(cmd)
	f.runtime.registerONNX(cmd)
	flags.Lookup("budget").Usage = "the `size` that running requests may take beside the weights, such as 2GiB (default what the models leave, up to 45% of memory)"
	flags.IntVar(&f.queue, "queue", 1024, "the most requests that may wait")
	flags.DurationVar(&f.drain, "drain", 25*time.Second, "how long to wait for requests when stopping")
	flags.BoolVar(&f.profile, "profile", false, "track tensors, and serve their profile at /debug/ebb/profile")
	flags.TextVar(&f.level, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error")
	completeFlag(cmd, "log-level", "debug", "info", "warn", "error")
	flags.BoolVar(&f.json, "log-json", false, "log JSON rather than text")
	return cmd
}

func (f *serveFlags) config(cmd *cobra.Command) (c serve.Config, err error) {
	if f.queue < 1 || f.queue > maxQueue {
		return c, usagef("--queue is %d, and must be from 1 to %d", f.queue, maxQueue)
	}
	if f.drain < 0 {
		return c, usagef("--drain is %v, and cannot be negative", f.drain)
	}
	c.Queue, c.Profile = f.queue, f.profile
	opts := &slog.HandlerOptions{Level: f.level}
	if c.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), opts)); f.json {
		c.Logger = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), opts))
	}
	if c.Budget, err = f.runtime.budgetBytes(cmd); err != nil {
		return c, err
	}
	c.Token, err = f.network.token(cmd)
	return c, err
}

func (f *serveFlags) run(cmd *cobra.Command) error {
	ctx, hangups := cmd.Context(), make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	models, err := parseModels(f.models, f.signatures)
	if err != nil {
		return err
	}
	if f.runtime.onnxFile != "" && !slices.ContainsFunc(models, func(m servedModel) bool { return !exported.Is(m.source) }) {
		return usagef("--onnx-file chooses among the files of a folder or a hub model, and no --model is one")
	}
	for _, m := range models {
		if err := f.runtime.checkDevice(m.source); err != nil {
			return err
		}
	}
	config, err := f.config(cmd)
	if err != nil {
		return err
	}
	f.runtime.workerLog = config.Logger
	if f.profile {
		defer ebbdebug.Track()()
	}
	s, err := f.runtime.newScopeWith(cmd)
	if err != nil {
		return err
	}
	defer s.Close()
	server, err := serve.New(s, config)
	if err != nil {
		return err
	}
	// A port that is taken should be found before a long download.
	front, err := f.network.listen(cmd, server, config.Queue, config.Logger)
	if err != nil {
		return err
	}
	defer front.close()

	load := func(ctx context.Context, m servedModel) error {
		defer ebb.Trim() // what loading freed suits no request
		return server.Load(ctx, m.name, func(ctx context.Context, s ebb.Scope) (serve.Model, error) {
			return f.load(ctx, s, m, cmd.ErrOrStderr())
		})
	}
	for _, m := range models {
		if err := load(ctx, m); err != nil {
			return err
		}
		config.Logger.Info("loaded", "model", m.name, "from", m.source)
	}
	config.Logger.Info("budget", "size", humanize.IBytes(uint64(server.Budget())))
	for failed := front.serve(config.Token != ""); ; {
		select {
		case <-hangups:
			for _, m := range models {
				logReload(config.Logger, load(ctx, m), "model", m.name)
			}
			if f.network.certificate != "" {
				logReload(config.Logger, front.loadCertificate(), "certificate", f.network.certificate)
			}
		case err := <-failed:
			return errors.Join(err, f.stop(server, config.Logger))
		case <-ctx.Done():
			return f.stop(server, config.Logger)
		}
	}
}

func logReload(log *slog.Logger, err error, kind, name string) {
	if err != nil {
		log.Error("reload failed, so the old one stays", kind, name, "error", err)
	} else {
		log.Info("reloaded", kind, name)
	}
}

// stop leaves the listener open, so that probes and new requests are told to go elsewhere.
func (f *serveFlags) stop(server *serve.Server, log *slog.Logger) error {
	log.Info("draining", "limit", f.drain)
	ctx, cancel := context.WithTimeout(context.Background(), f.drain)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		log.Warn("requests were cut off", "after", f.drain)
		return fmt.Errorf("draining: %w", err)
	}
	log.Info("stopped")
	return nil
}
