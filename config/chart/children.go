package chart

import "k8s.io/apimachinery/pkg/runtime/schema"

// Children returns, by framework, the resources that stand between a job and its Pods.
func Children() (map[string][]schema.GroupVersionResource, error) {
	t, err := readTable()
	if err != nil {
		return nil, err
	}
	children := map[string][]schema.GroupVersionResource{}
	for name, f := range t.Frameworks {
		for _, child := range f.Children {
			c := t.Frameworks[child]
			children[name] = append(children[name], schema.GroupVersionResource{Group: c.Group, Version: c.Version, Resource: c.Resource})
		}
	}
	return children, nil
}
