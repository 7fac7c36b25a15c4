package shape

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
)

// Facts are the four names that a route's expressions and templates read, each as compact JSON.
// One that is empty counts as an empty map, or for Changes as an empty list.
type Facts struct {
	Object, Previous, Changes, Event json.RawMessage
}

var (
	// EventFields are the keys of [Facts.Event].
	EventFields = []string{"type", "cluster", "source", "time", "inferred", "managers", "user", "id", "kind", "namespace", "name", "reason", "notable", "minor", "story"}
	// StoryFields are those of them that take a look at the object's past.
	StoryFields = []string{"notable", "minor", "story"}
	// EventTypes are the values of its type.
	EventTypes = []string{"added", "modified", "deleted", "released", "gap"}
)

// changedName is a map from each path in a changed() to the answer. No expression can spell it.
const changedName = "@changed"

func expandChanged(build cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *common.Error) {
	if _, ok := args[0].AsLiteral().(types.String); !ok {
		return nil, build.NewError(args[0].ID(), `changed() takes a path in quotes, as in changed("spec.replicas")`)
	}
	return build.NewCall(operators.Index, build.NewIdent(changedName), args[0]), nil
}

// Expression is CEL over an event's [Facts], or for a filter over the object alone. It is safe for concurrent use.
type Expression struct {
	// Paths are the arguments of its calls of changed().
	Paths []string
	// ReadsPrevious and ReadsChanges say what the result can depend on. A call of changed() reads the changes.
	ReadsPrevious, ReadsChanges bool
	// ReadsStory is set if it may read one of [StoryFields].
	ReadsStory bool

	// References are the object's fields that it reads.
	References []Reference

	program cel.Program
	source  *ast.SourceInfo
	// readsEvent is set if it reads the name event.
	readsEvent bool
}

// CompileCondition compiles an expression that gives true or false.
func CompileCondition(text string) (*Expression, error) { return compileExpression(text, true) }

// CompileKey compiles an expression that gives any value.
func CompileKey(text string) (*Expression, error) { return compileExpression(text, false) }

func compileExpression(text string, condition bool) (*Expression, error) {
	if len(text) > maxFilterBytes {
		return nil, fmt.Errorf("the expression has %d bytes; the limit is %d", len(text), maxFilterBytes)
	}
	env, err := environment()
	if err != nil {
		return nil, fmt.Errorf("setting up CEL: %w", err)
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		return nil, compileError(text, issues)
	}
	if t := checked.OutputType(); condition && !t.IsExactType(cel.BoolType) && !t.IsExactType(cel.DynType) {
		return nil, fmt.Errorf(`the expression gives a %s; it must give true or false, as object.status.phase == "Failed" does`, t)
	}
	if cost, err := env.EstimateCost(checked, smallObject{}); err != nil {
		return nil, fmt.Errorf("estimating the cost: %w", err)
	} else if cost.Max > maxCost {
		return nil, fmt.Errorf("the expression can cost %d even on a small object; the limit is %d, so nest fewer loops", cost.Max, maxCost)
	}
	x := &Expression{source: checked.NativeRep().SourceInfo(), References: filterReferences(checked.NativeRep().Expr())}
	for _, part := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.AllMatcher()) {
		if err := x.note(part); err != nil {
			return nil, err
		}
	}
	x.program, err = env.Program(checked, cel.CostLimit(maxCost), cel.InterruptCheckFrequency(maxLoopSteps), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, fmt.Errorf("preparing the expression: %w", err)
	}
	return x, nil
}

// note records what a part of the expression reads, and refuses a mistake that would only show as a route that sends nothing.
func (x *Expression) note(part ast.NavigableExpr) error {
	switch globalName(part) {
	case "previous":
		x.ReadsPrevious = true
	case "changes", changedName:
		x.ReadsChanges = true
	case "event":
		outer, _ := part.Parent()
		x.readsEvent = true
		x.ReadsStory = x.ReadsStory || outer == nil || eventField(outer) == "" || slices.Contains(StoryFields, eventField(outer))
	}
	if field := eventField(part); field != "" && !slices.Contains(EventFields, field) {
		return fmt.Errorf("event has no field %s, only %s; the object's own fields start with `object.`", field, strings.Join(EventFields, ", "))
	}
	call := part.AsCall()
	if len(call.Args()) != 2 {
		return nil
	}
	left := call.Args()[0]
	text, isText := call.Args()[1].AsLiteral().(types.String)
	compared := call.FunctionName() == operators.Equals || call.FunctionName() == operators.NotEquals
	switch {
	case left.AsIdent() == changedName:
		x.Paths = append(x.Paths, string(text))
	case compared && isText && eventField(part.Children()[0]) == "type" && !slices.Contains(EventTypes, string(text)):
		return fmt.Errorf("event.type is one of %s; a Kubernetes Event's own type is object.type", strings.Join(EventTypes, ", "))
	}
	return nil
}

// globalName returns the name that a part is, unless a loop around it has a variable of that name.
func globalName(part ast.NavigableExpr) string {
	name, inner := part.AsIdent(), part
	for outer, ok := part.Parent(); ok && name != ""; outer, ok = outer.Parent() {
		if loop := outer.AsComprehension(); outer.Kind() == ast.ComprehensionKind && loop.IterRange().ID() != inner.ID() &&
			(loop.IterVar() == name || loop.IterVar2() == name) {
			return ""
		}
		inner = outer
	}
	return name
}

func eventField(part ast.NavigableExpr) string {
	if part.Kind() == ast.SelectKind && globalName(part.Children()[0]) == "event" {
		return part.AsSelect().FieldName()
	}
	return ""
}

// errMissing is what an expression gives when it reads a field that is not there.
var errMissing = errors.New("it reads a field that is missing")

// Match evaluates a condition. changed holds the answer for each of its Paths.
// A missing field is no match. Any other error is a match, and never quotes the object.
func (x *Expression) Match(facts Facts, changed map[string]bool) (bool, error) {
	return x.match(&eventVariables{facts, changed, map[string]ref.Val{}}, "it")
}

// match calls the expression by a name in its errors.
func (x *Expression) match(names interpreter.Activation, name string) (bool, error) {
	value, err := x.evaluate(names, name)
	if errors.Is(err, errMissing) {
		return false, nil
	} else if err != nil {
		return true, err
	}
	matches, ok := value.(types.Bool)
	if !ok {
		return true, fmt.Errorf("%s gave a %s, not true or false", name, value.Type().TypeName())
	}
	return bool(matches), nil
}

// Key evaluates an expression to a text that is the same for equal values, and empty if a field is missing.
func (x *Expression) Key(facts Facts, changed map[string]bool) (string, error) {
	value, err := x.evaluate(&eventVariables{facts, changed, map[string]ref.Val{}}, "it")
	if errors.Is(err, errMissing) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return types.Format(value), nil
}

func (x *Expression) evaluate(names interpreter.Activation, name string) (ref.Val, error) {
	// CEL first looks at the context after maxLoopSteps. Unlike a deadline, one that
	// has ended already gives an object the same answer on any machine.
	ended, end := context.WithCancel(context.Background())
	end()
	value, _, err := x.program.ContextEval(ended, names)
	switch {
	case err == nil:
		return value, nil
	case strings.HasPrefix(err.Error(), "no such key"):
		return nil, errMissing
	}
	return nil, x.describe(name, err)
}

// eventVariables is an [interpreter.Activation].
type eventVariables struct {
	facts   Facts
	changed map[string]bool
	// read holds the names that were asked for, so that each is decoded once.
	read map[string]ref.Val
}

func (v *eventVariables) ResolveName(name string) (any, bool) {
	if v.read[name] == nil {
		v.read[name] = v.decode(name)
	}
	return v.read[name], v.read[name] != nil
}

func (v *eventVariables) decode(name string) ref.Val {
	or := func(raw []byte, empty string) ref.Val {
		if len(raw) == 0 {
			raw = []byte(empty)
		}
		return toValue(raw)
	}
	switch name {
	case "object":
		return or(v.facts.Object, "{}")
	case "previous":
		return or(v.facts.Previous, "{}")
	case "changes":
		return or(v.facts.Changes, "[]")
	case changedName:
		return types.DefaultTypeAdapter.NativeToValue(v.changed)
	case "event":
		fields := &lazyMap{raw: v.facts.Event}
		for i := range fields.split() {
			if field := &fields.members[i]; string(field.key) == "time" {
				field.value = field.get().ConvertToType(types.TimestampType)
			}
		}
		return fields
	}
	return nil
}

func (*eventVariables) Parent() interpreter.Activation { return nil }
