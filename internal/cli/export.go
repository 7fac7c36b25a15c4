package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/words"
)

// ExportOptions say what to export. A field that is empty selects all.
type ExportOptions struct {
	// Sources are as the user typed them.
	Sources         []string
	Namespace, Name string
	Labels          labels.Selector
	// At is a past time on the NATS server's clock. Zero is now.
	At time.Time
	// Incomplete prints a state that has a hole.
	Incomplete bool
}

// Export prints manifests, in an order in which they can be applied. It leaves out each object that was cut, and then fails.
// A pipe ignores that failure, so of a state with a hole it prints nothing unless it is told to.
func (s *Session) Export(ctx context.Context, options ExportOptions) error {
	x, err := s.readExport(ctx, options)
	if err != nil {
		return err
	}
	holes := slices.Compact(slices.Sorted(slices.Values(s.judge(x.problems, options.At))))
	if len(holes) > 0 && !options.Incomplete {
		s.Notice("nothing is printed, since applying an incomplete state can undo or lose changes; --incomplete prints what there is")
		return incomplete(holes)
	}
	by := map[manifest.Omission][]*manifest.Object{}
	for _, o := range x.objects {
		by[o.Omission] = append(by[o.Omission], o)
	}
	if err := s.printManifests(by[manifest.Exported]); err != nil {
		return err
	}
	s.noticeOmissions(by)
	s.noticeHazards(by[manifest.Exported])
	hasNamespace := slices.ContainsFunc(x.objects, func(o *manifest.Object) bool { return manifest.Kind(o.Ref) == "Namespace" })
	if options.Namespace != "" && options.Name == "" && len(x.objects) > 0 && !hasNamespace {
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
	switch {
	case len(x.objects) > 0 || len(problems) > 0:
		return errors.Join(problems...)
	case options.Name != "":
		return fmt.Errorf("%q is neither a source nor an object of %s%s", words.ObjectName(options.Namespace, options.Name), options.Sources[0], atTime(options.At))
	}
	return errors.New("there is nothing to export" + atTime(options.At))
}

// printManifests prints all of them or none.
func (s *Session) printManifests(objects []*manifest.Object) error {
	var text bytes.Buffer
	for _, o := range objects {
		body, err := o.Manifest()
		if err == nil {
			err = render.YAML(&text, body)
		}
		if err != nil {
			return fmt.Errorf("%s %s: %w", o.Source, words.ObjectName(o.Ref.Namespace, o.Ref.Name), err)
		}
	}
	_, err := text.WriteTo(s.Out)
	return err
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
