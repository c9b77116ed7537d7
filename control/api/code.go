package api

func addCodeRoutes(*api) {}
