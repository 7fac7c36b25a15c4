package cli

import (
	"fmt"

	"github.com/kubewake/kubewake/internal/daemon/version"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/wire"
)

// Version prints which build this is.
func Version(console Console) error {
	build := struct {
		Version      string `json:"version"`
		Commit       string `json:"commit"`
		StreamFormat int    `json:"streamFormat"`
	}{version.Version(), version.Commit(), wire.Format}
	if console.Format == JSON {
		return render.JSON(console.Out, build)
	}
	_, err := fmt.Fprintf(console.Out, "kubewake %s, commit %s, stream format %d\n", build.Version, build.Commit, build.StreamFormat)
	return err
}
