// For clang++ to compile: shortest paths in a random graph.
#include <functional>
#include <memory>
#include <queue>
#include <random>
#include <unordered_map>

struct Node {
    std::unordered_map<int, double> edges;
};
using Graph = std::deque<std::shared_ptr<Node>>;

Graph random_graph(int size)
{
    std::mt19937 random;
    Graph graph;
    for (int index = 0; index < size; index++) {
        graph.push_back(std::make_shared<Node>());
        for (int edge = std::poisson_distribution<>(4)(random); edge > 0; edge--)
            graph.back()->edges[random() % size] = std::gamma_distribution<>(2)(random);
    }
    return graph;
}

void visit_nearest_first(const Graph &graph, const std::function<bool(int, double)> &is_new)
{
    using Step = std::pair<double, int>;
    std::priority_queue<Step, std::deque<Step>, std::greater<>> steps;
    for (steps.emplace(0, 0); !steps.empty();) {
        auto [distance, node] = steps.top();
        steps.pop();
        if (is_new(node, distance))
            for (auto [next, length] : graph[node]->edges)
                steps.emplace(distance + length, next);
    }
}
