package addons

import (
	"bytes"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// maxRelease is Helm's limit on a release's name.
const maxRelease = 53

// packageName takes a chart's file apart: RELEASE[.NAMESPACE][-VERSION].tgz. A browser may have numbered it.
var packageName = regexp.MustCompile(`^(.*?)(-v?\d+\.\d+\.\d+.*?)?( ?\(\d+\))?\.(tgz|tar\.gz)$`)

// Chart is a packaged Helm chart, as one release.
type Chart struct {
	Release, Namespace string
	Package            File
	// Values has no name if there are none.
	Values File
}

func isPackage(name string) bool { return packageName.MatchString(strings.ToLower(name)) }

// takeCharts separates the charts and their values from the manifests.
func takeCharts(files []File) (charts []Chart, manifests []File, err error) {
	for _, file := range files {
		if path.Base(file.Name) == "Chart.yaml" {
			return nil, nil, invalid(file.Name, "this is a chart that is not packaged; put what helm package makes into the tar file")
		}
		if !isPackage(file.Name) {
			manifests = append(manifests, file)
			continue
		}
		chart, is, err := readChart(file)
		if err != nil {
			return nil, nil, err
		}
		if i := slices.IndexFunc(charts, func(c Chart) bool { return c.Release == chart.Release && c.Namespace == chart.Namespace }); i >= 0 {
			return nil, nil, invalid(file.Name, fmt.Sprintf("%s is release %s too; keep one", charts[i].Package.Name, chart.Release))
		}
		if is {
			charts = append(charts, chart)
		}
	}
	for i := range charts {
		names := charts[i].valuesNames(charts)
		var found []File
		manifests = slices.DeleteFunc(manifests, func(file File) bool {
			is := slices.Contains(names, strings.ToLower(strings.TrimSuffix(file.Name, path.Ext(file.Name))))
			if is {
				found = append(found, file)
			}
			return is
		})
		if len(found) > 1 {
			return nil, nil, invalid(found[1].Name, fmt.Sprintf("%s has the values of %s already; keep one", found[0].Name, charts[i].Release))
		} else if len(found) == 1 {
			charts[i].Values = found[0]
		}
	}
	return charts, manifests, nil
}

// readChart passes over a sound archive that is no chart.
func readChart(file File) (chart Chart, is bool, err error) {
	data, err := unpack(file.Name, bytes.NewReader(file.Data))
	if err != nil {
		return chart, false, err
	}
	found, err := tarFiles(file.Name, data, func(name string) bool {
		is, _ := path.Match("*/Chart.yaml", path.Clean(name))
		return is
	})
	if len(found) == 0 {
		return chart, false, err
	}
	stem := packageName.FindStringSubmatch(strings.ToLower(path.Base(file.Name)))[1]
	release, namespace, placed := strings.Cut(stem, ".")
	if !placed {
		namespace = release
	}
	if len(release) > maxRelease || len(validation.IsDNS1123Label(release))+len(validation.IsDNS1123Label(namespace)) > 0 {
		return chart, false, invalid(file.Name, "name it RELEASE.tgz or RELEASE.NAMESPACE.tgz, in letters, digits and hyphens")
	}
	return Chart{Release: release, Namespace: namespace, Package: file}, true, nil
}

// valuesNames returns what the file of its values may be called, without the extension.
func (c Chart) valuesNames(all []Chart) (names []string) {
	folder := path.Dir(c.Package.Name)
	whole := strings.TrimSuffix(strings.TrimSuffix(path.Base(c.Package.Name), ".tgz"), ".tar.gz")
	for _, stem := range []string{c.Release, c.Release + "." + c.Namespace, whole} {
		names = append(names, stem+".values", stem+"-values", "values-"+stem)
	}
	if !slices.ContainsFunc(all, func(other Chart) bool {
		return other.Package.Name != c.Package.Name && path.Dir(other.Package.Name) == folder
	}) {
		names = append(names, "values")
	}
	for i, name := range names {
		names[i] = strings.ToLower(path.Join(folder, name))
	}
	return names
}
