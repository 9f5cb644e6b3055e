package supervisord

import "slices"

const (
	maxWords = 5000
	// wordCost is what a word counts for in bytes, as splitting takes time by the word.
	wordCost = 32
)

// split expands an option and splits it. supervisord does it in that order, so
// a variable stays a hole only if its value has no say in where words end.
func (r *reader) split(key string, times int, splitter func(string) ([]string, error)) []template {
	o := r.take(key)
	if o == nil {
		return nil
	}
	whole := template(o.value)
	for range times {
		whole = r.expand(o, whole)
	}
	if r.Stopped() {
		return nil
	}
	switch words, err := splitter(r.holes.render(whole)); {
	case err != nil:
		r.fail(o, "%v", err)
		return nil
	case len(words) > maxWords:
		r.fail(o, "has over %d words: move it to a script", maxWords)
		return nil
	case !r.spend(o, wordCost*len(words)):
		return nil
	}
	// splitsAlike reports whether it makes no difference to fill the holes before splitting, or after.
	splitsAlike := func(t template) bool {
		want, _ := splitter(r.holes.render(t))
		got, err := splitter(string(t))
		return err == nil && slices.EqualFunc(got, want, func(got, want string) bool { return r.holes.render(template(got)) == want })
	}
	movesWords := map[hole]bool{}
	whole = r.fixVariables(o, whole, func(candidate hole) bool {
		if _, known := movesWords[candidate]; !known && r.spend(o, len(whole)) {
			movesWords[candidate] = !splitsAlike(r.holes.fillOthers(whole, candidate))
		}
		return movesWords[candidate]
	})
	if !splitsAlike(whole) {
		r.fail(o, "where its words end depends on what is expanded: put each %%(name)s in quotes")
		return nil
	}
	words, _ := splitter(string(whole))
	templates := make([]template, len(words))
	for i, word := range words {
		templates[i] = template(word)
	}
	return templates
}
