import backtrader as bt
from careful_trend import CarefulTrend

from feeds import BarsFeed, load_market

cerebro = bt.Cerebro()
cerebro.adddata(BarsFeed(dataname=load_market("MSFT").bars()))
cerebro.broker.setcommission(commission=0.0002)
cerebro.addstrategy(CarefulTrend)
cerebro.run()
print(f"Final value: {cerebro.broker.getvalue():,.2f}")
