package event

// TypeDescription is the type of a message whose data is a [Description].
const TypeDescription Type = "io.kubewake.source.description"

// TokenDescription is the name token of descriptions. Their namespace token is [TokenAll], whatever the source's feeds.
const TokenDescription = "_description"

// Description says what a source holds. It is published when it changes, and again before retention takes it.
type Description struct {
	// Fingerprint changes with all that decides the form of the source's objects. An object was published
	// as described here if its message has this as config in the Kubewake-Feed header.
	Fingerprint string `json:"fingerprint"`
	// ServerVersion is the API server's, such as "v1.34.2", if it is known.
	ServerVersion string `json:"serverVersion,omitempty"`

	// Group is empty for the core group.
	Group    string `json:"group"`
	Version  string `json:"version"`
	Resource string `json:"resource"`
	Singular string `json:"singular,omitempty"`
	Kind     string `json:"kind"`
	// Namespaced is the resource's scope.
	Namespaced bool     `json:"namespaced"`
	ShortNames []string `json:"shortNames,omitempty"`
	Categories []string `json:"categories,omitempty"`
	// StatusSubresource is false if the resource has none, so that its objects' status is a field like any other.
	// It is nil if the writer did not say.
	StatusSubresource *bool `json:"statusSubresource,omitempty"`
	// Columns and SelectableFields are those of the resource's CRD, where the bridge may read that.
	Columns          []Column `json:"columns,omitempty"`
	SelectableFields []string `json:"selectableFields,omitempty"`

	// These leave objects out. If all are empty, the source has every object of its resource.
	Namespaces        []string `json:"namespaces,omitempty"`
	ExcludeNamespaces []string `json:"excludeNamespaces,omitempty"`
	// NamespaceSelector is a label selector on namespaces, as text.
	NamespaceSelector string `json:"namespaceSelector,omitempty"`
	LabelSelector     string `json:"labelSelector,omitempty"`
	FieldSelector     string `json:"fieldSelector,omitempty"`
	Filter            string `json:"filter,omitempty"`

	// Cut names what takes content out of the objects: "keep", "drop", "metadataOnly" and "redaction", which is that
	// of a Secret's values. If it is empty, the objects lack at most managedFields and kubectl's annotation.
	Cut []string `json:"cut,omitempty"`
}

// Column is one of a CRD's additionalPrinterColumns.
type Column struct {
	Name        string `json:"name"`
	Type        string `json:"type"`
	Format      string `json:"format,omitempty"`
	Description string `json:"description,omitempty"`
	Priority    int32  `json:"priority,omitempty"`
	JSONPath    string `json:"jsonPath"`
}
