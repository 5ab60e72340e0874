SELECT name, sum(value) AS total
FROM amacontext_make_numbers_all_numbers JOIN AmaContext_make_numbers_names USING (parity)
WHERE name IN ('Even', 'Odd', 'amacontext_no_table')
GROUP BY name
