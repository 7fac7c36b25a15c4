package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubewake/kubewake/internal/export"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/words"
)

// ExportOptions say what to export or restore. Its Sources are as the user typed them.
type ExportOptions struct {
	export.Selection
	// Incomplete goes on with a state that has a hole.
	Incomplete bool
}

// readExport puts the stream's names for the sources in the options, and returns the selected objects and the holes in their state.
func (s *Session) readExport(ctx context.Context, options *ExportOptions) (objects []*manifest.Object, holes []string, err error) {
	options.Sources = slices.Clone(options.Sources)
	for i, typed := range options.Sources {
		if options.Sources[i], err = Source(s.Whole, typed); err != nil {
			return nil, nil, err
		}
	}
	read, err := export.Read(ctx, s.Whole, options.Selection)
	if err != nil {
		return nil, nil, err
	}
	return read.Objects, slices.Compact(slices.Sorted(slices.Values(s.judge(read.Problems, options.At)))), nil
}

// nothingTo is the error for a selection with no object.
func (o ExportOptions) nothingTo(verb string) error {
	if o.Name != "" {
		return fmt.Errorf("%q is neither a source nor an object of %s%s", words.ObjectName(o.Namespace, o.Name), o.Sources[0], atTime(o.At))
	}
	return errors.New("there is nothing to " + verb + atTime(o.At))
}

// Export prints manifests, in an order in which they can be applied. It leaves out each object that was cut, and then fails.
// A pipe ignores that failure, so of a state with a hole it prints nothing unless it is told to.
func (s *Session) Export(ctx context.Context, options ExportOptions) error {
	objects, holes, err := s.readExport(ctx, &options)
	if err != nil {
		return err
	}
	if len(holes) > 0 && !options.Incomplete {
		s.Notice("nothing is printed, since applying an incomplete state can undo or lose changes; --incomplete prints what there is")
		return incomplete(holes)
	}
	by := map[manifest.Omission][]*manifest.Object{}
	for _, o := range objects {
		by[o.Omission] = append(by[o.Omission], o)
	}
	if err := s.printManifests(by[manifest.Exported]); err != nil {
		return err
	}
	s.noticeOmissions(by)
	s.noticeHazards(by[manifest.Exported])
	hasNamespace := slices.ContainsFunc(objects, func(o *manifest.Object) bool { return manifest.Kind(o.Ref) == "Namespace" })
	if options.Namespace != "" && options.Name == "" && len(objects) > 0 && !hasNamespace {
		// A bare one in its place would strip the labels of a live one that kubectl has applied.
		s.Notice(fmt.Sprintf("the stream does not have the Namespace itself; if it is gone, first run `kubectl create namespace %s`", options.Namespace))
	}
	var problems []error
	if cut := len(by[manifest.OmitCut]); cut > 0 {
		problems = append(problems, fmt.Errorf("the export lacks %s that the stream does not have whole, since applying a cut object would erase the rest", words.Counted(cut, "object")))
	}
	if len(holes) > 0 {
		problems = append(problems, incomplete(holes))
	}
	if len(objects)+len(problems) == 0 {
		return options.nothingTo("export")
	}
	return errors.Join(problems...)
}

// printManifests holds the text of one object at a time.
func (s *Session) printManifests(objects []*manifest.Object) error {
	for _, o := range objects {
		body, err := o.Manifest()
		if err == nil {
			err = render.YAML(s.Out, body)
		}
		if err != nil {
			return fmt.Errorf("%s %s: %w", o.Source, words.ObjectName(o.Ref.Namespace, o.Ref.Name), err)
		}
	}
	return nil
}

func (s *Session) noticeOmissions(by map[manifest.Omission][]*manifest.Object) {
	for _, o := range by[manifest.OmitCut] {
		s.Notice(fmt.Sprintf("left out %s %s, which was cut (%s)", o.Source, words.ObjectName(o.Ref.Namespace, o.Ref.Name), o.Cut))
	}
	if remade := len(by[manifest.OmitRemade]); remade > 0 {
		s.Notice("left out " + words.Counted(remade, "object") + " that the cluster makes by itself")
	}
	for _, kind := range []string{"Job", "Pod"} {
		names := map[string]bool{}
		for _, o := range by[manifest.OmitFinished] {
			if o.Ref.Kind == kind {
				names[words.ObjectName(o.Ref.Namespace, o.Ref.Name)] = true
			}
		}
		if len(names) > 0 {
			s.Notice(fmt.Sprintf("left out %s that would run again (%s); to get one, export it by name", words.Counted(len(names), "finished "+kind), words.Few(names)))
		}
	}
}

// noticeHazards says where applying the export does something that its user may not expect.
func (s *Session) noticeHazards(printed []*manifest.Object) {
	defined, finished, bound, unbound := map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	twice, volume := false, ""
	for _, o := range printed {
		switch name := words.ObjectName(o.Ref.Namespace, o.Ref.Name); {
		case manifest.IsCRD(o.Ref):
			defined[manifest.DefinedKind(o.Body)] = true
		case defined[manifest.Kind(o.Ref)]:
			twice = true
		case manifest.Finished(o.Ref, o.Body):
			finished[name] = true
		case o.VolumeGone:
			unbound[name] = true
		case o.Volume() != "":
			volume = o.Volume()
			bound[name+" to "+volume] = true
		}
	}
	if len(finished) > 0 {
		s.Notice(words.Few(finished) + " had finished, and runs again if it is created anew")
	}
	if len(bound) > 0 {
		s.Notice(fmt.Sprintf("claims stay bound to their volumes (%s). One that was deleted stays Pending until you free its retained volume, as in "+
			"`kubectl patch pv %s -p '{\"spec\":{\"claimRef\":{\"uid\":null}}}'`. If the volume is gone, remove the claim's volumeName to get an empty one", words.Few(bound), volume))
	}
	if len(unbound) > 0 {
		s.Notice("these claims get new, empty volumes, since theirs were deleted with their data: " + words.Few(unbound))
	}
	if twice {
		s.Notice("the export has CRDs with their objects; if those CRDs are gone, kubectl learns the kinds too late, so apply it twice")
	}
}
