// Batch normalisation.
#include "import/stablehlo/site.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

/// The first operand, seen as samples of each feature.
class Features {
 public:
  explicit Features(const Site& site)
      : x_(site.operand(0)), axis_(site.axis("feature_index", x_.rank())), epsilon_(site.number("epsilon")) {}

  Value spread(Value per_feature) const { return broadcast(per_feature, x_.shape(), {axis_}); }
  Value total(Value samples) const { return sum(samples, other_axes(x_.rank(), {axis_})); }
  Value mean(Value samples) const {
    Shape shape = x_.shape();
    shape[axis_] = 1;
    const Value count = size_value(x_.graph(), element_count(shape), x_.element());
    return total(samples) / count;
  }
  Value deviation(Value variance) const { return sqrt(variance + epsilon_); }
  Value standardized(Value mean, Value variance) const {
    const Value centered = x_ - spread(mean);
    return centered / spread(deviation(variance));
  }

 private:
  Value x_;
  int axis_;
  double epsilon_;
};

Value normalized(const Site& site, Value mean, Value variance) {
  const Features features(site);
  const Value standard = features.standardized(mean, variance);
  const Value scaled = standard * features.spread(site.operand(1));
  return scaled + features.spread(site.operand(2));
}

Values lower_training(Site& site) {
  const Features features(site);
  const Value mean = features.mean(site.operand(0));
  const Value centered = site.operand(0) - features.spread(mean);
  const Value variance = features.mean(centered * centered);
  return {normalized(site, mean, variance), mean, variance};
}

Values lower_gradient(Site& site) {
  const Features features(site);
  const Value cotangent = site.operand(4);
  const Value standard = features.standardized(site.operand(2), site.operand(3));
  const Value weighted = cotangent * standard;
  const Value centered = cotangent - features.spread(features.mean(cotangent));
  const Value residual = centered - standard * features.spread(features.mean(weighted));
  return {residual * features.spread(site.operand(1) / features.deviation(site.operand(3))),
          features.total(weighted), features.total(cotangent)};
}

}  // namespace

void add_normalization_ops(OpTable& table) {
  table.ops.insert({
      {"batch_norm_inference", single([](Site& s) { return normalized(s, s.operand(3), s.operand(4)); })},
      {"batch_norm_training", lower_training},
      {"batch_norm_grad", lower_gradient},
  });
}

}  // namespace ferrule::import::stablehlo
