# Parses orders, and reports on them by customer and by article.
require "json"

orders = JSON.parse(File.read(ARGV[0]))
by_customer = orders.group_by { |order| order["customer"] }
totals = by_customer.transform_values do |own|
  own.flat_map { |order| order["lines"] }.sum { |line| line["cents"] }
end
articles = orders.flat_map { |order| order["lines"].map { |line| line["article"].to_s } }.tally
puts totals.values.max, articles.values.max, JSON.generate(by_customer).length
