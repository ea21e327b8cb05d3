package options

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Labels reads node labels such as "a=b c=". The removal forms "key-" and
// "key=-" leave the key out. Of two values for one key the later one holds.
func Labels(text string) (map[string]string, error) {
	items, err := List(text)
	if err != nil {
		return nil, err
	}
	labels := map[string]string{}
	for _, item := range items {
		key, value, assigned := strings.Cut(item, "=")
		value = unquote(value)
		remove := value == "-"
		if remove {
			value = ""
		}
		if !assigned {
			if key, remove = strings.CutSuffix(key, "-"); !remove {
				return nil, fmt.Errorf("%s is not key=value", quote(item))
			}
		}
		if key, err = checkPair(key, value); err != nil {
			return nil, err
		}
		if remove {
			delete(labels, key)
		} else {
			labels[key] = value
		}
	}
	return labels, nil
}

// Taint keeps pods that do not tolerate it off a node.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// Taints reads taints such as "key:NoSchedule" and "key=value:NoExecute".
func Taints(text string) ([]Taint, error) {
	items, err := List(text)
	if err != nil {
		return nil, err
	}
	effects := []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
	var taints []Taint
	for _, item := range items {
		pair, effect, _ := strings.Cut(item, ":")
		known := slices.IndexFunc(effects, func(e string) bool { return strings.EqualFold(e, effect) })
		if known < 0 {
			return nil, fmt.Errorf("%s must end in :NoSchedule, :PreferNoSchedule or :NoExecute", quote(item))
		}
		key, value, _ := strings.Cut(pair, "=")
		taint := Taint{Value: unquote(value), Effect: effects[known]}
		if taint.Key, err = checkPair(key, taint.Value); err != nil {
			return nil, err
		}
		// The API refuses a Node with two taints of one key and effect.
		twin := slices.IndexFunc(taints, func(t Taint) bool { return t.Key == taint.Key && t.Effect == taint.Effect })
		if twin < 0 {
			taints = append(taints, taint)
		} else if taints[twin] != taint {
			return nil, fmt.Errorf("%s gives a second value to the same key and effect", quote(item))
		}
	}
	return taints, nil
}

// checkPair applies Kubernetes' rules for labels and taints. It returns the key
// with its prefix, a DNS name, in lower case.
func checkPair(key, value string) (string, error) {
	const rule = "use up to 63 letters, digits and inner - _ ."
	if prefix, name, ok := strings.Cut(key, "/"); ok {
		key = strings.ToLower(prefix) + "/" + name
	}
	if len(validation.IsQualifiedName(key)) > 0 {
		return "", fmt.Errorf("bad key %s: %s", quote(key), rule)
	}
	if len(validation.IsValidLabelValue(value)) > 0 {
		return "", fmt.Errorf("bad value %s: %s", quote(value), rule)
	}
	return key, nil
}
