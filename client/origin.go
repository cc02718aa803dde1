package client

import "gridfield/internal/wire"

// Origin says which workflow made a file. All but Job and User are for that user's and the admins' eyes only.
type Origin struct {
	Job  JobID  `json:"job"`
	User string `json:"user"`
	// Rule is the place of the rule, such as "Makeflow:12". A very long Command is cut short.
	Rule    string        `json:"rule,omitempty"`
	Command string        `json:"command,omitempty"`
	Inputs  []OriginInput `json:"inputs,omitempty"`
	// UnlistedInputs counts those that did not fit in Inputs.
	UnlistedInputs int `json:"unlisted_inputs,omitempty"`
}

// OriginInput is a file that a command read.
type OriginInput struct {
	Name string `json:"name"`
	// Path is empty if the file was shipped.
	Path string `json:"path,omitempty"`
}

func originOf(o *wire.Origin) *Origin {
	if o == nil {
		return nil
	}
	inputs := convert(o.Inputs, func(in *wire.Origin_Input) OriginInput { return OriginInput{string(in.Name), string(in.Path)} })
	return &Origin{JobID(o.Job), o.User, o.Place, string(o.Command), inputs, int(o.UnlistedInputs)}
}
