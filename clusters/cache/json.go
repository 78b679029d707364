package cache

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Decoding is most of a cold start, and json/v2 does it in one pass. An API server's output
// needs no second check of its names and text.
var decoding = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Unmarshal decodes a part of an object as a Store does. An absent part leaves into as it is.
func Unmarshal(data []byte, into any) error {
	if len(data) == 0 {
		return nil
	}
	return json.Unmarshal(data, into, decoding)
}
