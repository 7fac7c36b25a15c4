package shape

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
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

// environment is that of filters and routes. A filter may read only object.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("object", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("previous", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("changes", cel.ListType(cel.MapType(cel.StringType, cel.DynType))),
		cel.Variable("event", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable(changedName, cel.MapType(cel.StringType, cel.BoolType)),
		cel.Macros(cel.GlobalMacro("changed", 1, expandChanged)),
		cel.OptionalTypes(),
		cel.CrossTypeNumericComparisons(true),
		cel.DefaultUTCTimeZone(true),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
		ext.Strings(),
		ext.Sets(),
		ext.TwoVarComprehensions(),
	)
})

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
	filters map[string]func() (*Expression, error)
}{filters: map[string]func() (*Expression, error){}}

func compileFilter(expression string) (*Expression, error) {
	compiled.Lock()
	get := compiled.filters[expression]
	if get == nil {
		if len(compiled.filters) == maxCompiled {
			clear(compiled.filters)
		}
		get = sync.OnceValues(func() (*Expression, error) { return newFilter(expression) })
		compiled.filters[expression] = get
	}
	compiled.Unlock()
	return get()
}

func newFilter(text string) (*Expression, error) {
	x, err := CompileCondition(text)
	if err == nil && (x.ReadsPrevious || x.ReadsChanges || x.readsEvent) {
		return nil, errors.New("a filter sees only `object.`; previous, changes, event and changed() are for a route's when")
	}
	return x, err
}

// foreignSyntax names the fix for what people bring from other languages. It applies only to an expression that does not compile.
var foreignSyntax = []struct {
	pattern *regexp.Regexp
	fix     string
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
		if foreign.pattern.MatchString(expression) {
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

// causes names CEL's errors by a piece of their text, which may also quote the object and is never passed on.
var causes = []struct{ substring, cause string }{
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

func (x *Expression) describe(name string, err error) error {
	cause := "a value is not valid there"
	for _, c := range causes {
		if strings.Contains(err.Error(), c.substring) {
			cause = c.cause
			break
		}
	}
	if failure, ok := errors.AsType[*types.Err](err); ok {
		if at := x.source.GetStartLocation(failure.NodeID()); at.Line() > 0 {
			return fmt.Errorf("%s failed at %d:%d: %s", name, at.Line(), at.Column()+1, cause)
		}
	}
	return errors.New(name + " failed: " + cause)
}

// variables is an [interpreter.Activation].
type variables struct{ object lazyMap }

func (v *variables) ResolveName(name string) (any, bool) { return &v.object, name == "object" }

func (*variables) Parent() interpreter.Activation { return nil }
