totals = ama_context.get_dataframe("query", "totals", "orc")
for row in totals.orderBy("name").collect():
    print(f"{row.name}: {row.total}")
print(f"{sc.master} in {env.name}")
