package fulltext

// The words by which a gate tells a statement from a denial, a plan or a
// question. Where they leave doubt the gate stays shut: a false pass costs more
// than a wait.
var (
	// fillers of a phrase need not stand in the text.
	fillers = wordSet(`a an the is are was were be been has have had`)
	// labels may stand between a subject and its outcome: "build status: passed".
	labels = wordSet(`status result state outcome`)
	// statives mean the same in every form, so "tests pass" states "tests passed". They are stems.
	statives = wordSet(`pass fail work succeed`)

	// negators deny the words that follow them in their clause.
	negators = wordSet(`not no never neither nor none nothing nobody cannot without hardly barely almost nearly
		partially partly only some most few half 0 zero unable doubt unsure unclear
		isnt wasnt arent werent hasnt havent didnt doesnt dont wont cant couldnt wouldnt shouldnt
		nicht kein keine nie pas jamais non nao nunca не нет 不 未 没 沒 无 無 非 否 안 못`)
	// setbacks deny a phrase anywhere in its clause, unless they are themselves denied: "with no failures".
	setbacks = wordSet(`fail fails failed failing failure failures broke broken errored crashed aborted cancelled canceled
		skipped denied rejected refused reverted blocked stuck pending queued false`)
	// underway deny a phrase when they stand inside it: "build running lint passed".
	underway = wordSet(`running starting progress still`)
	// conditions make their clause, and what is joined to it, something that has not happened.
	conditions = wordSet(`if unless until till whether once when whenever soon assuming suppose 如 若`)
	// hedges make the rest of their clause a plan, a wish or a guess.
	hedges = wordSet(`will would shall should must might may could maybe perhaps probably hopefully hope hoping
		expect expecting expected wait waiting awaiting need needs want wants todo goal please try trying ensure verify sure
		going yet 将 等`)
	// prompts make an order or a question of a verb that is not in the phrase's own form: "get the build to pass".
	prompts = wordSet(`to make making get let check confirm do does did can`)
	// denials answer a phrase when they are all that follows it: "build passed: no".
	denials = wordSet(`no not yet really quite never nope unknown 0 none nicht 吗 嗎`)
	// deniedEndings follow the verb in Chinese, Japanese and Korean.
	deniedEndings = []string{"ない", "なかっ", "ません", "せず", "たら", "たか", "失敗", "失败", "吗", "嗎", "않", "실패"}

	// hardJoins always start a new clause. One that starts with a timeJoin is not itself a statement.
	hardJoins = wordSet(`but however although though whereas while because so since except after before , ; 、 ، ؛ 但`)
	timeJoins = wordSet(`after before`)
	// softJoins start one unless all before them belongs to the phrase, as in "build: passed".
	softJoins = wordSet(`and then : ( ) [ ] - – — / | & 和 与`)
	fullStops = wordSet(`. ! ? 。 ؟`)
)
