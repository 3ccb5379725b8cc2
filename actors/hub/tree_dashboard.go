package hub

var dashboardChildren = []child{}
