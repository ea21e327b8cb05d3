package tree

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// withoutExamples returns a page without its fenced blocks.
func withoutExamples(t *testing.T, page string) string {
	return regexp.MustCompile("(?ms)^[ \t]*```.*?^[ \t]*```").ReplaceAllString(read(t, page), "")
}

// anchors returns the names that GitHub gives a page's headings.
func anchors(t *testing.T, page string) []string {
	dropped := regexp.MustCompile(`[^\pL\pN _-]`)
	var names []string
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(withoutExamples(t, page), -1) {
		names = append(names, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksResolve(t *testing.T) {
	link, inlineCode := regexp.MustCompile(`\]\(([^)\s]+)\)`), regexp.MustCompile("`[^`\n]*`")
	for _, page := range files(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(withoutExamples(t, page), ""), -1) {
			if strings.Contains(match[1], ":") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := os.Stat(path.Join(root, target)); err != nil || strings.HasPrefix(target, "..") {
				t.Errorf("%s links to %s, which is not in the repository", page, match[1])
			} else if anchor != "" && path.Ext(target) == ".md" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", page, match[1], target)
			}
		}
	}
}

func TestPagesThatTheCodeNamesExist(t *testing.T) {
	page := regexp.MustCompile(`\bdocs/[a-z-]+\.md\b`)
	pages := files(t, ".md")
	for _, s := range sources(t) {
		for _, name := range page.FindAllString(read(t, s.path), -1) {
			if !slices.Contains(pages, name) {
				t.Errorf("%s names %s, which does not exist", s.path, name)
			}
		}
	}
}
