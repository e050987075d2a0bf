// Package chat talks with instruction-tuned language models.
//
//	model, err := chat.Load(ctx, s, "HuggingFaceTB/SmolLM2-360M-Instruct")
//	answer, err := model.Ask(ctx, "Why are there two tides a day?")
//
// A [Conversation] streams its replies and remembers its turns. [Options] give a reply a JSON
// Schema or tools. Prompts come from the model's own template, and no text of a message ever
// becomes a control token.
package chat

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/generate/schema"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
)

// A Model writes replies. It is safe for concurrent use, and concurrent replies share each of its steps.
type Model struct {
	generator task.Generator
	template  *Template           `nn:"-"`
	scheduler *generate.Scheduler `nn:"-"`
}

// Load loads a model by its name on the hub, or from its folder or GGUF file. It lives until it or
// s closes, or the program drops it.
func Load(ctx context.Context, s ebb.Scope, name string, opts ...task.Option) (*Model, error) {
	repo, err := hub.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return LoadRepo(ctx, s, repo, opts...)
}

// LoadRepo is [Load] for a model that has been opened with settings of your own.
func LoadRepo(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts ...task.Option) (*Model, error) {
	// These come first, so that the weights of a model that cannot chat are never downloaded.
	if _, err := models.Tasks(ctx, repo); err != nil {
		return nil, err
	}
	files, err := readTemplateFiles(repo.FS(ctx))
	if err != nil {
		return nil, err
	}
	generator, err := models.LoadGenerator(ctx, s, repo, opts...)
	if err != nil {
		return nil, err
	}
	var m *Model
	template, err := newTemplate(files, generator)
	if err == nil {
		m, err = New(s, generator, template)
	}
	if err != nil {
		_ = generator.Close()
	}
	return m, err
}

// New makes a Model of a generator and its template. If it succeeds, closing the Model closes the generator.
func New(s ebb.Scope, generator task.Generator, template *Template) (*Model, error) {
	if template == nil || template.files == nil {
		return nil, errNotLoaded
	} else if template.dropsUser {
		return nil, errors.New("the chat template leaves out the text of the user's messages, so the model would never see them")
	}
	scheduler, err := generate.NewScheduler(s, generator, generate.SchedulerOptions{})
	if err != nil {
		return nil, err
	}
	return &Model{generator, template, scheduler}, nil
}

// Close fails the replies that are under way, and frees the model.
func (m *Model) Close() error {
	if m.Template() == nil {
		return errNotLoaded
	}
	return errors.Join(m.scheduler.Close(), m.generator.Close())
}

// Template returns the model's template.
func (m *Model) Template() *Template {
	if m == nil {
		return nil
	}
	return m.template
}

// Generator returns the language model, whose Spec has its sizes and the settings of its generation_config.json.
func (m *Model) Generator() task.Generator {
	if m == nil {
		return nil
	}
	return m.generator
}

// A Reply is a model's message, and how it came about.
type Reply struct {
	Message
	// Stop is empty if the reply failed or was cancelled.
	Stop   generate.Stop
	Tokens []int
	// PromptTokens counts those of the conversation, of which CachedTokens did not have to be read again.
	PromptTokens, CachedTokens int
}

// Reply returns the model's next message. With an error, it returns what came before that.
func (m *Model) Reply(ctx context.Context, messages []Message, opts Options) (Reply, error) {
	return m.reply(ctx, messages, opts, func(Delta) bool { return true })
}

// reply returns no error if yield stops it.
func (m *Model) reply(ctx context.Context, messages []Message, opts Options, yield func(Delta) bool) (reply Reply, err error) {
	prompt, err := m.Template().Prepare(messages, opts)
	if err != nil {
		return reply, err
	}
	request, reader := prompt.Begin()
	sequence, err := m.scheduler.Start(ctx, request)
	if err != nil {
		return reply, err
	}
	wanted := true
	for token, failure := range sequence.Tokens() {
		// The model may be far ahead of a slow reader, who wants no more once it has cancelled.
		if err = cmp.Or(ctx.Err(), failure); err != nil {
			break
		}
		reply.Tokens = append(reply.Tokens, token.ID)
		if wanted = yield(reader.Add(token)); !wanted {
			break
		}
	}
	completion, _ := sequence.Wait() // its error was seen above, or comes of leaving the loop
	if wanted && err == nil {
		reply.Stop = completion.Stop
		if last := reader.End(); last.Content != "" || last.Thinking != "" || last.Calls != nil {
			yield(last)
		}
	}
	reply.Message, reply.PromptTokens, reply.CachedTokens = reader.Message(), len(prompt.IDs), completion.CachedTokens
	return reply, err
}

// Ask returns the answer to one question.
func (m *Model) Ask(ctx context.Context, question string) (string, error) {
	reply, err := m.Reply(ctx, []Message{{Role: User, Content: question}}, Options{})
	return reply.Content, err
}

// AskFor returns the answer to one question as a T, whose schema is that of [schema.For].
// The question goes through [WithDescriptions].
func AskFor[T any](ctx context.Context, m *Model, question string) (T, error) {
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Map || t.Kind() == reflect.Struct && t != reflect.TypeFor[time.Time]() {
		return askForObject[T](ctx, m, question)
	}
	// Models have learned to write objects. Held to a bare value, a small one gives [] or digits without end.
	object, err := askForObject[answerIn[T]](ctx, m, question)
	return object.Answer, err
}

type answerIn[T any] struct {
	Answer T `json:"answer"`
}

func askForObject[T any](ctx context.Context, m *Model, question string) (answer T, err error) {
	s, err := schema.For[T]()
	if err != nil {
		return answer, err
	}
	reply, err := m.Reply(ctx, []Message{{Role: User, Content: WithDescriptions(question, s)}}, Options{Schema: s})
	if err != nil {
		return answer, err
	}
	if reply.Stop != generate.EndOfText {
		return answer, fmt.Errorf("the answer was cut off after %d tokens, by the %s", len(reply.Tokens), reply.Stop)
	}
	err = json.Unmarshal([]byte(reply.Content), &answer)
	return answer, err
}

var hasDescription = regexp.MustCompile(`"description"\s*:\s*"`).Match

// WithDescriptions adds a schema to the text of a message if it has descriptions, which
// [Options.Schema] alone does not show the model. Any other schema is left out, since a
// small model tends to copy its words.
func WithDescriptions(text string, s *schema.Schema) string {
	if s == nil || !hasDescription(s.JSON()) {
		return text
	}
	// The reply must not depend on how the schema's file was laid out.
	var compact bytes.Buffer
	_ = json.Compact(&compact, s.JSON()) // it has been parsed
	return text + "\n\nAnswer in JSON that follows this schema: " + compact.String()
}

// A Conversation remembers its turns. It holds no memory of the model's, so it needs no closing.
// It is not safe for concurrent use.
type Conversation struct {
	// Messages is the history, which may be changed, saved or restored between turns.
	Messages []Message
	// Options apply to each turn, and may be changed between turns.
	Options Options
	// Last is the reply of the latest turn, as far as it got.
	Last Reply

	model *Model
}

// NewConversation starts a conversation, with any messages such as one of the [System].
func (m *Model) NewConversation(history ...Message) *Conversation {
	return &Conversation{Messages: slices.Clone(history), model: m}
}

// Say is [Conversation.Send] for a message of the user.
func (c *Conversation) Say(ctx context.Context, text string) iter.Seq2[Delta, error] {
	return c.Send(ctx, Message{Role: User, Content: text})
}

// Send yields the reply to more messages as the model writes it, and last the error if there is one.
// The turn takes place when the loop runs, and leaving the loop stops the reply.
//
// The messages and the reply then join the history. A turn that fails or is stopped joins it
// with the content that was yielded, or not at all if there was none.
func (c *Conversation) Send(ctx context.Context, messages ...Message) iter.Seq2[Delta, error] {
	return func(yield func(Delta, error) bool) {
		history := slices.Concat(c.Messages, messages)
		var err error
		c.Last, err = c.model.reply(ctx, history, c.Options, func(d Delta) bool { return yield(d, nil) })
		if c.Last.Stop != "" || c.Last.Content != "" {
			c.Messages = append(history, c.Last.Message)
		}
		if err != nil {
			yield(Delta{}, err)
		}
	}
}
