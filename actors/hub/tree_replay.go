package hub

var replayChildren = []child{}
