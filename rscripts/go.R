# The human Gene Ontology. A term holds the genes of the terms below it too.

gene_sets <- function(symbols, min_size, max_size) {
  need("org.Hs.eg.db", "GO.db")
  pairs <- DBI::dbGetQuery(org.Hs.eg.db::org.Hs.eg_dbconn(), "SELECT DISTINCT go_id, _id AS gene FROM go_all")
  known <- DBI::dbGetQuery(org.Hs.eg.db::org.Hs.eg_dbconn(), "SELECT _id AS gene, symbol FROM gene_info")
  known <- known[toupper(known$symbol) %in% symbols, ]
  pairs <- pairs[pairs$gene %in% known$gene, ]
  sizes <- table(pairs$go_id)
  ids <- names(sizes)[sizes >= min_size & sizes <= max_size]
  pairs <- pairs[pairs$go_id %in% ids, ]
  terms <- DBI::dbGetQuery(GO.db::GO_dbconn(), "SELECT go_id, term FROM go_term")
  list(members = data.frame(set = pairs$go_id, gene = known$symbol[match(pairs$gene, known$gene)]),
       terms = data.frame(term = terms$term, row.names = terms$go_id))
}
