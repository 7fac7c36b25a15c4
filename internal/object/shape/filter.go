package shape

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"
)

const (
	// maxCost is what Kubernetes allows one validation rule.
	maxCost = 1_000_000
	// maxLoopSteps is needed too: cel-go takes quadratic time to add up a loop's cost,
	// and would spend minutes on a long list before it came to maxCost.
	maxLoopSteps   = 20_000
	maxFilterBytes = 16 << 10
	// smallSize is the size of each list, map and string of an object that any filter must be able to afford.
	smallSize = 4
)

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("object", cel.MapType(cel.StringType, cel.DynType)),
		cel.OptionalTypes(),
		cel.CrossTypeNumericComparisons(true),
		cel.DefaultUTCTimeZone(true),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
		ext.Strings(),
		ext.Sets(),
		ext.TwoVarComprehensions(),
	)
})

type filter struct {
	program cel.Program
	source  *ast.SourceInfo
	// references are the fields that the expression reads.
	references []Reference
}

// CheckFilter says what is wrong with a CEL filter, if anything.
func CheckFilter(expression string) error {
	_, err := compileFilter(expression)
	return err
}

// maxCompiled is more large filters than a config file has room for.
const maxCompiled = 256

// compiled holds recent filters by their text. Many sources can share one through a YAML
// anchor, and each is compiled for the config, the plan and the warnings.
var compiled = struct {
	sync.Mutex
	filters map[string]func() (*filter, error)
}{filters: map[string]func() (*filter, error){}}

func compileFilter(expression string) (*filter, error) {
	compiled.Lock()
	get := compiled.filters[expression]
	if get == nil {
		if len(compiled.filters) == maxCompiled {
			clear(compiled.filters)
		}
		get = sync.OnceValues(func() (*filter, error) { return newFilter(expression) })
		compiled.filters[expression] = get
	}
	compiled.Unlock()
	return get()
}

func newFilter(expression string) (*filter, error) {
	if len(expression) > maxFilterBytes {
		return nil, fmt.Errorf("the expression has %d bytes; the limit is %d", len(expression), maxFilterBytes)
	}
	env, err := environment()
	if err != nil {
		return nil, fmt.Errorf("setting up CEL: %w", err)
	}
	checked, issues := env.Compile(expression)
	if issues.Err() != nil {
		return nil, compileError(expression, issues)
	}
	if t := checked.OutputType(); !t.IsExactType(cel.BoolType) && !t.IsExactType(cel.DynType) {
		return nil, fmt.Errorf(`the expression gives a %s; it must give true or false, as object.status.phase == "Failed" does`, t)
	}
	cost, err := env.EstimateCost(checked, smallObject{})
	if err != nil {
		return nil, fmt.Errorf("estimating the cost: %w", err)
	}
	if cost.Max > maxCost {
		return nil, fmt.Errorf("the expression can cost %d even on a small object; the limit is %d, so nest fewer loops", cost.Max, maxCost)
	}
	program, err := env.Program(checked, cel.CostLimit(maxCost), cel.InterruptCheckFrequency(maxLoopSteps), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, fmt.Errorf("preparing the expression: %w", err)
	}
	return &filter{program: program, source: checked.NativeRep().SourceInfo(), references: filterReferences(checked.NativeRep().Expr())}, nil
}

// foreignSyntax names the fix for what people bring from other languages. It is asked only about what does not compile.
var foreignSyntax = []struct {
	sign *regexp.Regexp
	fix  string
}{
	{regexp.MustCompile(`=~|!~`), `for a regular expression write object.metadata.name.matches("^web-")`},
	{regexp.MustCompile(`select\(|\{\.|\{\{|@\.|\[\*?\]\.`), `a filter is CEL, not jq or JSONPath, as in object.spec.containers.exists(c, c.name == "web")`},
	{regexp.MustCompile(`(?i)\s(and|or)\s|(^|\s)not\s`), "write &&, || and ! for and, or and not"},
	{regexp.MustCompile(`(labels|annotations)\.[\w.]*[/-]`), `write a key with punctuation as object.metadata.labels["example.com/x"]`},
	{regexp.MustCompile(`[^=!<>]=[^=]`), "compare with =="},
}

// compileError puts the issues on one line, to stand in a list of config errors.
func compileError(expression string, issues *cel.Issues) error {
	var texts []string
	for _, issue := range issues.Errors() {
		text := strings.TrimSuffix(issue.Message, " (in container '')")
		if strings.HasPrefix(text, "undeclared reference") {
			text += " (fields start with `object.`, and strings need quotes)"
		}
		texts = append(texts, fmt.Sprintf("at %d:%d: %s", issue.Location.Line(), issue.Location.Column()+1, text))
	}
	for _, foreign := range foreignSyntax {
		if foreign.sign.MatchString(expression) {
			texts = append(texts, foreign.fix)
			break
		}
	}
	return errors.New(strings.Join(texts, "; "))
}

// smallObject is a [checker.CostEstimator].
type smallObject struct{}

func (smallObject) EstimateSize(checker.AstNode) *checker.SizeEstimate {
	return &checker.SizeEstimate{Max: smallSize}
}

func (smallObject) EstimateCallCost(_, _ string, _ *checker.AstNode, _ []checker.AstNode) *checker.CallEstimate {
	return nil
}

// match evaluates the filter. A missing field is no match; any other error is a match.
func (f *filter) match(object []byte) (bool, error) {
	// CEL first looks at the context after maxLoopSteps. Unlike a deadline, one that
	// has ended already gives an object the same answer on any machine.
	ended, end := context.WithCancel(context.Background())
	end()
	value, _, err := f.program.ContextEval(ended, &variables{object: lazyMap{raw: object}})
	if err != nil {
		if strings.HasPrefix(err.Error(), "no such key") {
			return false, nil
		}
		return true, f.describe(err)
	}
	matches, ok := value.(types.Bool)
	if !ok {
		return true, fmt.Errorf("the filter gave a %s, not true or false", value.Type().TypeName())
	}
	return bool(matches), nil
}

// causes names CEL's errors by a piece of their text, which may also quote the object and is never passed on.
var causes = []struct{ sign, cause string }{
	{"operation cancelled", fmt.Sprintf("it passed the cost limit of %d", maxCost)},
	{"operation interrupted", fmt.Sprintf("its loops passed the limit of %d steps", maxLoopSteps)},
	{"no such overload", "a value has the wrong type"},
	{"index out of", "an index is out of range"},
	{"conversion error", "a value cannot be converted"},
	{"timestamp", "a value is not a valid time"},
	{"regexp", "a regular expression is not valid"},
	{"by zero", "it divided by zero"},
	{"overflow", "a number is too large"},
}

func (f *filter) describe(err error) error {
	cause := "a value is not valid there"
	for _, c := range causes {
		if strings.Contains(err.Error(), c.sign) {
			cause = c.cause
			break
		}
	}
	if failure, ok := errors.AsType[*types.Err](err); ok {
		if at := f.source.GetStartLocation(failure.NodeID()); at.Line() > 0 {
			return fmt.Errorf("the filter failed at %d:%d: %s", at.Line(), at.Column()+1, cause)
		}
	}
	return errors.New("the filter failed: " + cause)
}

// variables is an [interpreter.Activation].
type variables struct{ object lazyMap }

func (v *variables) ResolveName(name string) (any, bool) { return &v.object, name == "object" }

func (*variables) Parent() interpreter.Activation { return nil }
